"""The examples of each docs page run, in order, in a folder where the demo has run."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from genomerit.cli.commands import COMMANDS
from genomerit.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "genomerit-demo"
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--out", str(folder)])
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run(page, demo, command, tmp_path):
    shutil.copytree(demo, tmp_path / demo.name)
    text, names = page.read_text("utf-8"), {}
    if not shutil.which("beagle") and os.environ.get("CI") != "true" and "genomerit phase" in text:
        pytest.skip("Beagle is not installed")
    for language, code in EXAMPLE.findall(text):
        if language == "python":
            exec(code, names)
            continue
        for line in filter(None, code.replace("\\\n", " ").splitlines()):
            if line.startswith("genomerit ") and not re.search(r"[|>$]", line):  # in this process, which has started up
                status, said = command(*shlex.split(line, comments=True)[1:])
                assert status == 0, said
            else:
                subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings]


def test_the_docs_name_every_option():
    named = set(re.findall(r"--(?:no-)?([a-z-]+)", "".join(page.read_text("utf-8") for page in PAGES)))
    options = {own.name.replace("_", "-") for command in COMMANDS.values() for own in command.options.listed()}
    assert options - named == set()


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES if f"docs/{page.name}" not in readme] == []
