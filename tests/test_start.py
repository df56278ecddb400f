"""Imports are most of a small command's time."""

import json
import os
import subprocess
import sys

import pytest

import genomerit as gm

SCRIPT = """
import atexit, json, sys
import genomerit.cli.main as cli
from genomerit.__main__ import launch

def load_verb(name, load=cli.load_verb):
    verb = load(name)
    early = list(sys.modules)
    atexit.register(lambda: print(json.dumps([early, list(sys.modules)])))
    return verb

cli.load_verb = load_verb
launch()
"""
NEVER = {
    "matplotlib",
    "tqdm",
    "dask",
    "sklearn",
    "arviz_stats",
    "scipy.stats",
    "numpy.f2py.rules",
    "unittest",
    "yaml.reader",
}
NOT_FOR_GBLUP = {"PIL", "scipy.optimize", "scipy.special", "xlsxwriter"}
COMMANDS = {
    "qc genotypes.bed --out qc": {"scipy.linalg", "scipy.sparse", "genomerit.reml"},
    "convert genotypes.bed --out a.vcf.gz --overwrite": {"scipy.linalg", "scipy.sparse", "PIL", "genomerit.report"},
    "relationship genotypes.bed --out matrix": NOT_FOR_GBLUP | {"genomerit.reml", "genomerit.report"},
    "fit genotypes.bed phenotypes.csv --trait trait --out again": NOT_FOR_GBLUP | {"genomerit.bayes"},
    "predict fit genotypes.bed --out scored": NOT_FOR_GBLUP | {"genomerit.report", "genomerit.bayes"},
}


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    place = tmp_path_factory.mktemp("start")
    gm.simulate(individuals=60, chromosomes=2, markers=50, history=5, qtl=10, out=place, quiet=True)
    gm.fit(place / "genotypes.bed", place / "phenotypes.csv", trait="trait", out=place / "fit", quiet=True)
    return place


def launched(place, *arguments, **environment):
    return subprocess.run([sys.executable, *arguments], cwd=place, env=os.environ | environment, capture_output=True)


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_loads_only_what_it_uses(line, place, command, monkeypatch):
    monkeypatch.chdir(place)
    command(*line.split())  # fills the cache of kernels: compiling loads much more
    done = launched(place, "-c", SCRIPT, *line.split())
    assert done.returncode == 0, done.stderr
    early, loaded = map(set, json.loads(done.stdout.splitlines()[-1]))
    assert not loaded & (NEVER | COMMANDS[line])
    assert "scipy.linalg" not in loaded - early  # or --threads would not bind its BLAS


def test_the_process_ends_with_its_status_and_all_its_output(place):
    refused = launched(place, "-m", "genomerit", "fit", "--no-such-option")
    assert (refused.returncode, b"--no-such-option" in refused.stderr) == (2, True)
    done = launched(place, "-m", "genomerit", "convert", "genotypes.bed", "--out", "牛.csv", PYTHONIOENCODING="cp1252")
    assert (done.returncode, done.stdout.strip()) == (0, rb"Results are in \u725b.csv")
