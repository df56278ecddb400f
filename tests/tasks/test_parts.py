import json
import shutil

import numpy as np
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal

import genomerit as gm
from genomerit.compute.features import coded
from genomerit.compute.features.tiles import Tiling

TERMS = {"terms": ["additive", "dominance", "haplotype", "epistasis-ad", "gaussian"], "blocks": "4snp"}


@pytest.mark.parametrize(("size", "workers"), [(1, 1), (3, 2), (50, 3), (97, 8), (130, 20)])
def test_tiles_give_each_pair_once_from_a_share_of_the_rows(size, workers):
    tiling, given = Tiling.among(size, workers), np.zeros((size, size))
    for tile in range(len(tiling)):
        rows, own = tiling.rows(tile), np.zeros((size, size))
        assert len(rows) <= size / tiling.order + tiling.order
        tiling.paste(tile, tiling.cut(tile, 1.0 + np.add.outer(rows, rows)), own)
        given += own
    assert_array_equal(given, 1 + np.add.outer(np.arange(size), np.arange(size)))


def write_parts(genotypes, out, count, numbers=None, **options):
    for number in numbers or range(1, count + 1):
        gm.relationship(genotypes, part=(number, count), out=out, quiet=True, **options)


@pytest.mark.parametrize("work", [1e12, 1e6], ids=["float64", "float32 for the whole but not for a tile"])
def test_merged_parts_are_the_whole_and_fit_reuses_them(herd, command, monkeypatch, work):
    monkeypatch.setattr(coded, "DOUBLE_PRECISION_WORK", work)
    write_parts(herd.genotypes, "parts", 3, **TERMS)
    assert command("merge", "parts", "--to", "gcta", "--out", "merged")[0] == 0
    whole = gm.relationship(herd.genotypes, **TERMS, to="gcta", out="whole")
    for term in TERMS["terms"]:
        assert_allclose(np.load(f"merged/{term}.npy"), whole[term], rtol=0, atol=1e-13)
    for name in ("ids.txt", "additive.grm.id", "additive.grm.N.bin"):
        assert (np.fromfile(f"merged/{name}", np.uint8) == np.fromfile(f"whole/{name}", np.uint8)).all()
    fit = gm.fit(herd.genotypes, herd.records, trait="y", terms="additive,dominance", relationships="merged")
    assert fit.summary["counts"]["matrices_reused"] == 2


def test_dosages_and_tiles_without_rows(tmp_path):
    genotypes = gm.Genotypes.from_array(np.random.default_rng(0).uniform(0, 2, (5, 30)).round(2))
    write_parts(genotypes, tmp_path, 5)
    assert_allclose(np.asarray(gm.merge(tmp_path)), np.asarray(gm.relationship(genotypes)), atol=1e-13)


def test_the_merge_keeps_what_was_dropped(tmp_path, herd):
    write_parts(herd.genotypes, tmp_path, 2, maf=0.3)
    dropped = gm.relationship(herd.genotypes, maf=0.3).summary["dropped"]
    assert dropped
    assert gm.merge([tmp_path / "part-2-of-2", tmp_path / "part-1-of-2"]).summary["dropped"] == dropped


def test_the_merge_refuses_all_but_one_of_each_part(herd, command, tmp_path):
    def refusal(*places):
        status, said = command("merge", *places, "--out", "merged")
        assert status == 2
        assert not (tmp_path / "merged").exists()
        return said

    write_parts(herd.genotypes, "a", 3, [1, 3])
    assert "Run --part '2/3'" in refusal("a")
    changed = herd.phased.copy()
    changed[7, 7] = float(changed[7, 7].sum() == 0)
    others = {
        "different genotypes": (samples.genotypes(changed), 3, {}),
        "or settings": (herd.genotypes, 3, {"scale": "vanraden"}),
        "different individuals": (samples.genotypes(herd.phased, ids=herd.genotypes.ids[::-1]), 3, {}),
        "the terms": (herd.genotypes, 3, {"terms": "dominance"}),
        "the other of 4": (herd.genotypes, 4, {}),
    }
    for k, (reason, (genotypes, count, options)) in enumerate(others.items()):
        write_parts(genotypes, f"other{k}", count, [2], **options)
        assert reason in refusal("a", f"other{k}")
    write_parts(herd.genotypes, "a", 3, [2])
    shutil.copytree("a/part-3-of-3", "copy")
    assert "Part 3 is given more than once" in refusal("a", "copy")
    assert "holds no results" in refusal("a", "nowhere")
    with pytest.raises(gm.InputError, match="Join them first"):
        gm.fit(herd.genotypes, herd.records, trait="y", relationships="a")
    tiles = tmp_path / "a/part-2-of-3/additive.tiles.npy"
    np.save(tiles, np.load(tiles) + 1e-9)
    assert "additive.tiles.npy is incomplete or has changed" in refusal("a")
    summary = tiles.with_name("summary.json")
    later = json.loads(summary.read_text()) | {"version": "99.0"}
    summary.write_text(json.dumps(later | {"part": later["part"] | {"format": 99}}))
    assert "is from genomerit 99.0" in refusal("a")


def test_parts_from_an_earlier_release_are_merged(herd, tmp_path):
    for number in (1, 2):
        gm.relationship(herd.genotypes, part=f"{number}/2", out=tmp_path)
    summary = tmp_path / "part-1-of-2/summary.json"
    earlier = json.loads(summary.read_text()) | {"version": "0.2.0"}
    del earlier["part"]["format"]
    summary.write_text(json.dumps(earlier))
    np.testing.assert_allclose(gm.merge(tmp_path), gm.relationship(herd.genotypes), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"part": "0/3"}, "from 1 to N"),
        ({"part": "4/3"}, "from 1 to N"),
        ({"part": "1/1000000000"}, "more than the 150 individuals"),
        ({"part": "1/2", "to": "gcta"}, "Give --to to"),
        ({"part": "1/2", "cluster": "local:2"}, "Choose one"),
    ],
)
def test_parts_that_cannot_be(herd, options, message):
    with pytest.raises(gm.InputError, match=message):
        gm.relationship(herd.genotypes, **options)
