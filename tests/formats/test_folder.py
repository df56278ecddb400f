from pathlib import Path

import pytest

from genomerit import InputError
from genomerit.formats import folder


def publish(place, text, names):
    with folder.publishing(place, {"program": "genomerit", "command": "fit", "run": text}) as staging:
        for name in names:
            (staging / name).write_text(text)


def contents(place):
    return {own.name: own.read_text() for own in place.iterdir()}


@pytest.mark.parametrize("locked", ["b.csv", "summary.json"])
def test_a_file_that_is_open_elsewhere_leaves_the_earlier_results_whole(tmp_path, monkeypatch, locked):
    """Windows can neither move nor replace a file that a spreadsheet holds."""
    publish(tmp_path, "old", ["a.csv", "b.csv"])
    before, replace = contents(tmp_path), Path.replace

    def refusing(source, target):
        if tmp_path / locked in (source, target):
            raise PermissionError(13, "In use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)
    with pytest.raises(InputError, match="In use"):
        publish(tmp_path, "new", ["a.csv", "c.csv"])
    assert contents(tmp_path) == before


def test_a_file_manager_s_notes_do_not_make_a_folder_foreign(tmp_path):
    (tmp_path / ".DS_Store").write_text("view")
    publish(tmp_path, "old", ["a.csv", "b.csv"])
    publish(tmp_path, "new", ["a.csv"])
    assert contents(tmp_path).keys() == {".DS_Store", "a.csv", "summary.json"}
    assert (tmp_path / "a.csv").read_text() == "new"
