import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit.compute import resources
from genomerit.formats.genotypes.bed import write_bed
from genomerit.formats.genotypes.vcf import write_vcf
from genomerit.formats.tabular import tables

FIT = ("fit", "herd.vcf.gz", "records.csv", "--trait", "y")
COLUMNS = {
    "breeding_values": "id,trait,records,breeding_value,reliability,total,total_reliability,additive,"
    "additive_reliability",
    "variances": "trait,term,variance,se,heritability,heritability_se",
    "fixed_effects": "trait,effect,level,estimate,se",
    "forecasts": "id,trait,observed,fixed,predicted",
    "markers": "trait,marker,chromosome,position,allele,frequency,additive,dominance,additive_heritability,"
    "dominance_heritability",
    "blocks": "trait,block,chromosome,start,end,markers,haplotypes,heritability",
    "haplotypes": "trait,block,haplotype,frequency,effect",
}


@pytest.fixture(autouse=True)
def files(herd, tmp_path):
    write_vcf(herd.genotypes, tmp_path / "herd.vcf.gz")
    write_bed(herd.genotypes, tmp_path / "herd.bed")
    herd.records.to_csv(tmp_path / "records.csv", index=False)


def test_fit_writes_the_promised_files(command, herd, tmp_path):
    model = ("--factor", "sex", "--random", "pen", "--terms", "additive,dominance,haplotype", "--blocks", "4snp")
    assert command(*FIT, *model, "--out", "new/weight")[0] == 0
    out = tmp_path / "new/weight"
    for name, columns in COLUMNS.items():
        assert (out / f"{name}.csv").read_text().startswith(columns)
    summary = json.loads((out / "summary.json").read_text())
    assert set(summary["seconds"]) == {"read", "relationships", "variances", "predictions", "report"}
    assert (summary["traits"]["y"]["records"], summary["traits"]["y"]["candidates"]) == (140, 10)
    direct = gm.fit(
        herd.genotypes, herd.records, trait="y", factor=["sex"], random=["pen"], terms=model[5], blocks="4snp"
    )
    for name, frame in gm.load(out).tables.items():
        pd.testing.assert_frame_equal(frame, direct.tables[name], rtol=1e-8, atol=1e-12, check_dtype=False)


def test_records_are_joined_by_id_and_the_rest_is_named(command, herd, tmp_path):
    extra = pd.DataFrame({"id": ["stranger", "COW149", ""], "y": 1.0, "sex": "F"})
    records = pd.concat([herd.records[:-1].assign(sex=herd.records["sex"].mask(herd.records.index == 2)), extra])
    records.sample(frac=1, random_state=1).rename(columns={"id": "Line"}).iloc[:, ::-1].to_csv(
        tmp_path / "records.csv", index=False
    )
    status, said = command(*FIT, "--id-column", "Line", "--factor", "sex", "--out", "out")
    result, expected = gm.load("out"), gm.fit(herd.genotypes, herd.records.drop(2), trait="y", factor="sex")
    assert status == 0
    assert "'COW149' and 'cow149'" in said
    assert_allclose(result.breeding_values["total"], expected.breeding_values["total"], atol=1e-8)
    dropped = {own["reason"]: sorted(own["names"]) for own in result.summary["dropped"]}
    assert (dropped["no genotype"], dropped["no sex"], len(dropped["no ID"])) == (["COW149", "stranger"], ["cow2"], 1)


def test_ids_that_look_like_numbers_stay_four_individuals(command, herd, tmp_path):
    ids = ["007", "7", "1E3", "123456789012345678", *herd.genotypes.ids[4:]]
    write_vcf(samples.genotypes(herd.phased, ids=ids), tmp_path / "herd.vcf.gz")
    herd.records.assign(id=ids).to_csv(tmp_path / "records.csv", index=False)
    command(*FIT, "--out", "out")
    lines = (tmp_path / "out/breeding_values.csv").read_text().splitlines()[1:5]
    assert [line.split(",")[:3] for line in lines] == [[own, "y", "1"] for own in ids[:4]]


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-200])


def rewrite(old, new):
    return lambda folder: (folder / "records.csv").write_text((folder / "records.csv").read_text().replace(old, new))


def inbred(folder):
    write_vcf(samples.genotypes(samples.alleles(150, 50)[:, :, [0, 0]]), folder / "herd.vcf.gz")


@pytest.mark.parametrize(
    ("spoil", "arguments", "phrases"),
    [
        (cut("herd.vcf.gz"), FIT, ["herd.vcf.gz", "cut short"]),
        (cut("herd.bed"), ("fit", "herd.bed", *FIT[2:]), ["herd.bed", "cut short"]),
        (None, ("fit", "absent.vcf", *FIT[2:]), ["no file absent.vcf"]),
        (None, (*FIT, "--factor", "sexx"), ["records.csv", "'sexx'", "Did you mean 'sex'"]),
        (rewrite("cow", "bull"), FIT, ["records.csv", "herd.vcf.gz", "'bull0'", "'cow0'", "--id-column"]),
        (
            None,
            ("fit", "herd.bed", *FIT[2:], "--terms", "haplotype", "--blocks", "4snp"),
            ["herd.bed", "unphased", "Phase", "apt-get install beagle"],
        ),
        (inbred, (*FIT, "--terms", "additive,dominance"), ["herd.vcf.gz", "inbred", "--terms"]),
        (None, (*FIT, "--terms", "haplotype"), ["--blocks 4snp"]),
        (None, (*FIT, "--terms", "haplotype", "--blocks", "4snips"), ["neither a size"]),
        (None, (*FIT, "--terms", "addative"), ["Did you mean 'additive'"]),
        (None, (*FIT, "--covariate", "sex"), ["records.csv, line 2, column 'sex'", "not a number"]),
        (None, (*FIT, "--factor", "pen", "--random", "pen"), ["both --factor and --random"]),
        (None, (*FIT, "--fixed-marker", "snp999"), ["no marker 'snp999'"]),
        (None, (*FIT, "--variances", "additive=1"), ["'residual'"]),
        (None, (*FIT, "--variances", "0.3,0.7"), ["additive=0.3,residual=0.7"]),
        (None, (*FIT, "--variances", "additive=1,residual=-1"), ["below zero"]),
        (None, (*FIT, "--variances", "additive=1,residual=1,additive=2"), ["'additive' twice"]),
        (None, (*FIT, "--threads", "0"), ["--threads", "1 or more"]),
        (None, (*FIT, "--scale", "diagonal", "--scale", "vanraden"), ["Give it once"]),
        (None, ("predict", ".", "herd.bed"), ["model.json"]),
    ],
)
def test_bad_input_exits_2_with_the_place_and_the_remedy(command, tmp_path, monkeypatch, spoil, arguments, phrases):
    monkeypatch.setenv("PATH", "")  # with Beagle at hand, unphased input is no fault
    if spoil:
        spoil(tmp_path)
    before = set(tmp_path.iterdir())
    status, said = command(*arguments, "--out", "out")
    assert status == 2
    assert [phrase for phrase in phrases if phrase not in said] == [], said
    assert set(tmp_path.iterdir()) == before


def test_the_iteration_limit_exits_3_with_marked_results(command):
    assert command(*FIT, "--max-iterations", "1", "--out", "out")[0] == 3
    assert gm.load("out").summary["traits"]["y"]["converged"] is False


def test_work_that_cannot_fit_is_refused_with_the_number(command, monkeypatch):
    monkeypatch.setattr(resources, "spare_memory", lambda: 100_000)
    status, said = command(*FIT, "--out", "out")
    assert status == 2
    assert "GB of memory" in said


def test_only_genomerits_own_files_are_ever_replaced(command, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/summary.json").write_text("{}")
    assert command(*FIT, "--out", "mine")[0] == 2
    assert command(*FIT, "--out", "records.csv")[0] == 2
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["{}"]
    command(*FIT, "--terms", "haplotype", "--blocks", "4snp", "--out", "out")
    (tmp_path / "out/notes.txt").write_text("keep")
    assert command("predict", "out", "herd.vcf.gz", "--out", "out")[0] == 2
    assert command(*FIT, "--out", "out")[0] == 0
    assert (tmp_path / "out/notes.txt").read_text() == "keep"
    assert not (tmp_path / "out/blocks.csv").exists()


@pytest.mark.parametrize("earlier", [False, True])
def test_a_failed_write_leaves_things_as_they_were(command, tmp_path, monkeypatch, earlier):
    def full_disk(frame, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    if earlier:
        command(*FIT, "--out", "out")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    monkeypatch.setattr(tables, "write_table", full_disk)
    status, said = command(*FIT, "--factor", "sex", "--out", "out")
    assert status == 2
    assert "No space left" in said
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_variances_from_an_earlier_fit(command):
    command(*FIT, "--random", "pen", "--out", "first")
    assert command(*FIT, "--random", "pen", "--variances", "first", "--out", "second")[0] == 0
    first, second = gm.load("first"), gm.load("second")
    assert second.summary["traits"]["y"]["iterations"] == 0
    assert second.variances["se"].isna().all()
    pd.testing.assert_frame_equal(second.breeding_values, first.breeding_values, atol=1e-8)


def test_saved_matrices_are_reused_only_for_the_same_data_and_settings(command, herd, tmp_path):
    def fit(*arguments, genotypes="herd.vcf.gz"):
        results = []
        for store in (("--relationships", "matrices"), ()):
            assert command("fit", genotypes, *FIT[2:], *arguments, *store, "--out", "out")[0] == 0
            results.append(gm.load("out"))
        pd.testing.assert_frame_equal(results[0].breeding_values, results[1].breeding_values)
        return results[0].summary["counts"].get("matrices_reused", 0)

    command("relationship", "herd.bed", "--terms", "additive", "--out", "matrices")
    original = (tmp_path / "matrices/additive.npy").read_bytes()
    haplotypes = ("--terms", "additive,haplotype", "--blocks")
    assert [fit(*haplotypes, blocks) for blocks in ("4snp", "5snp", "4snp", "5snp")] == [1, 1, 2, 2]
    assert fit("--scale", "vanraden") == 0
    changed = herd.phased.copy()
    changed[[0, 1]] = changed[[1, 0]]
    write_vcf(samples.genotypes(changed), tmp_path / "swapped.vcf")
    assert fit(genotypes="swapped.vcf") == 0
    assert (tmp_path / "matrices/additive.npy").read_bytes() == original
    np.save(tmp_path / "matrices/additive.npy", np.eye(150))
    assert [fit(), fit()] == [0, 1]


def test_matrix_exports(command, herd, tmp_path):
    expected = np.asarray(gm.relationship(herd.genotypes, "additive"))
    command("relationship", "herd.bed", "--to", "gcta", "--out", "gcta")
    command("relationship", "herd.bed", "--to", "text", "--out", "text")
    assert_allclose(np.load(tmp_path / "gcta/additive.npy"), expected)
    assert (tmp_path / "gcta/ids.txt").read_text().split() == list(herd.genotypes.ids)
    assert_allclose(np.fromfile(tmp_path / "gcta/additive.grm.bin", "<f4"), expected[np.tril_indices(150)], atol=1e-6)
    assert_allclose(pd.read_csv(tmp_path / "text/additive.tsv", sep="\t", index_col="id"), expected, atol=1e-9)


def test_blocks_of_unphased_genotypes_have_no_haplotypes(command, tmp_path):
    assert command("blocks", "herd.bed", "--blocks", "10kb", "--out", "out")[0] == 0
    assert (tmp_path / "out/blocks.csv").read_text().splitlines()[1] == "1_1,1,1000,10000,10,"


def test_help_imports_nothing_heavy():
    code = "import sys, genomerit.cli.main; print({'numpy', 'pandas', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
