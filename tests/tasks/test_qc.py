import json
import subprocess

import numpy as np
import outside
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal

import genomerit as gm
from genomerit.formats.genotypes.bed import write_bed
from genomerit.formats.genotypes.vcf import write_vcf


def random_mating(individuals=200, markers=600, seed=0):
    rng = np.random.default_rng(seed)
    return rng.binomial(2, rng.uniform(0.2, 0.8, markers), (individuals, markers)).astype(float)


@pytest.fixture
def faulty():
    dosages, rng = random_mating(), np.random.default_rng(1)
    dosages[:, 0], dosages[:, 1], dosages[:, 2] = 0, np.nan, 1
    dosages[:, 3], dosages[100:120, 4] = np.arange(200) % 25 == 0, np.nan
    dosages[10, rng.random(600) < 0.3] = np.nan
    dosages[20, 5:][rng.random(595) < 0.5] = 1
    dosages[31] = dosages[30]
    dosages[31, 10:16] = 2 - dosages[31, 10:16]
    return dosages


def reasons(table):
    return dict(table.loc[~table["kept"]].iloc[:, [0]].assign(reason=table["reason"]).to_numpy())


def test_each_rejection_has_its_reasons(faulty):
    result = gm.qc(samples.genotypes(faulty))
    assert reasons(result.markers) == {
        "snp0": "maf below 0.05",
        "snp1": "missing above 0.05; maf below 0.05",
        "snp2": "hwe p below 1e-06",
        "snp3": "maf below 0.05",
        "snp4": "missing above 0.05",
    }
    assert reasons(result.samples) == {"cow10": "missing above 0.1"}
    assert_array_equal(result.genotypes.dosages(), np.delete(faulty, 10, axis=0)[:, 5:])
    assert sum(own["count"] for own in result.summary["dropped"]) == 6
    assert_allclose(result.samples["heterozygosity"], np.sum(faulty == 1, axis=1) / np.sum(faulty >= 0, axis=1))


def test_duplicates_and_odd_heterozygosity_are_named_and_dropped_only_on_request(faulty):
    herd = samples.genotypes(faulty)
    said = " ".join(gm.qc(herd).summary["warnings"])
    assert "'cow31' and 'cow30'" in said
    assert "heterozygosity of 'cow20' is" in said
    table = gm.qc(herd, drop_duplicates=True, heterozygosity_sd=5).samples
    assert list(reasons(table)) == ["cow10", "cow20", "cow31"]
    assert table.loc[31, ["duplicate_of", "reason"]].tolist() == ["cow30", "duplicate"]


def test_the_repeat_of_a_failed_sample_is_the_one_kept(faulty):
    faulty[199] = np.where(np.isnan(faulty[10]), faulty[199], faulty[10])
    table = gm.qc(samples.genotypes(faulty), drop_duplicates=True).samples
    assert (table["duplicate_of"][10], table["kept"][199]) == ("cow199", True)


def test_a_share_at_its_limit_passes():
    dosages = random_mating(100, 200)
    dosages[:, 0], dosages[:, 1] = np.arange(100) < 10, 2 - (np.arange(100) < 10)
    dosages[:5, 2] = dosages[50, 100:120] = np.nan
    assert gm.qc(samples.genotypes(dosages)).genotypes.shape == (100, 200)


def test_the_cleaned_files_are_plinks_to_the_byte(command, tmp_path):
    plink2, rng = outside.require("plink2"), np.random.default_rng(0)
    dosages = samples.alleles(403, 900).sum(axis=2)
    dosages[rng.random(dosages.shape) < rng.beta(1, 25, 403)[:, None] * rng.uniform(0, 2.5, 900)] = np.nan
    dosages[:, ::50] = np.minimum(dosages[:, ::50], 1)
    write_bed(samples.genotypes(dosages), tmp_path / "herd.bed")
    (tmp_path / "herd.fam").write_text("".join(f"line{i % 3}\tcow{i}\t0\t0\t{i % 2 + 1}\t-9\n" for i in range(403)))
    filters = "--maf 0.15 --geno 0.05 --mind 0.1 --hwe 1e-4 --missing --make-bed"
    subprocess.run([plink2, *f"--bfile herd --memory 640 {filters}".split()], check=True, capture_output=True)
    assert command("qc", "herd.bed", "--maf", 0.15, "--hwe", 1e-4, "--no-plots", "--out", "out")[0] == 0
    for suffix in ("bed", "bim", "fam"):
        assert (tmp_path / f"out/genotypes.{suffix}").read_bytes() == (tmp_path / f"plink2.{suffix}").read_bytes()
    ours, theirs = pd.read_csv("out/markers.csv"), pd.read_csv("plink2.vmiss", sep="\t")
    assert_allclose(ours["missing"], theirs["F_MISS"], rtol=1e-5)
    assert {reason[:3] for reason in ours["reason"].dropna()} == {"maf", "mis", "hwe"}
    assert not pd.read_csv("out/samples.csv")["kept"].all()


@pytest.mark.parametrize("individuals", [8, 61, 62, 63, 64])
def test_a_copied_bed_holds_what_is_kept(tmp_path, individuals):
    dosages = random_mating(individuals, 40)
    dosages[np.random.default_rng(individuals).choice(individuals, 3), ::2] = np.nan
    write_bed(samples.genotypes(dosages), tmp_path / "herd.bed")
    result = gm.qc(tmp_path / "herd.bed", maf=0.3, plots=False, out=tmp_path / "out")
    expected = dosages[result.samples["kept"]][:, result.markers["kept"]]
    assert_array_equal(gm.read_genotypes(tmp_path / "out/genotypes.bed").dosages(), expected)
    write_bed(samples.genotypes(2 - dosages[1:]), tmp_path / "herd.bed")
    result.save(tmp_path / "later")
    assert_array_equal(gm.read_genotypes(tmp_path / "later/genotypes.bed").dosages(), expected)


def test_sex_chromosomes_are_not_tested_and_can_be_dropped():
    dosages, table = random_mating(), samples.marker_map(600)
    table.loc[400:, "chromosome"], table.loc[500:, "chromosome"] = "30", "chrY"
    dosages[:100, 400:] = 2 * (dosages[:100, 400:] > 0)
    dosages[100:, 500:] = np.nan
    herd = samples.genotypes(dosages, table)
    result = gm.qc(herd, sex_chromosomes="30,Y", max_missing=1, maf=0)
    assert result.markers["hwe_p"].isna().tolist() == [False] * 400 + [True] * 200
    assert result.genotypes.shape == (200, 600)
    assert_allclose(result.samples["heterozygosity"], np.mean(dosages[:, :400] == 1, axis=1))
    result = gm.qc(herd, drop_chromosomes="30,y,X")
    assert result.genotypes.shape == (200, 400)
    assert "no chromosome 'X'" in result.summary["warnings"][0]


def population(kind):
    rng, dosages = np.random.default_rng(2), random_mating(400)
    lines = 2.0 * rng.binomial(1, dosages.mean(axis=0) / 2, dosages.shape)
    return {
        "inbred": np.where(rng.random(dosages.shape) < 0.03, dosages, lines),
        "backcross": rng.binomial(1, 0.5, dosages.shape),
        "hybrids": (lines[:1] + lines[1:]) / 2,
        "breeds": rng.binomial(2, np.repeat(rng.beta(0.7, 0.7, (4, 600)), 100, axis=0)),
    }[kind]


@pytest.mark.parametrize("kind", ["inbred", "backcross", "hybrids", "breeds"])
def test_the_default_keeps_a_panel_that_does_not_mate_at_random(kind):
    herd = samples.genotypes(population(kind))
    result = gm.qc(herd)
    assert not result.markers["reason"].str.contains("hwe").any()
    assert result.markers["kept"].mean() > 0.95
    assert result.summary["options"]["hwe"] is None
    assert "Hardy-Weinberg filter was not applied" in result.summary["warnings"][0]
    asked = gm.qc(herd, hwe=result.markers["hwe_p"].median())
    assert asked.markers["reason"].str.contains("hwe").any()
    assert "--hwe drops sound markers" in asked.summary["warnings"][0]


@pytest.mark.parametrize("ploidy", [2, 4])
def test_dosages_are_measured_as_they_are_and_kept(tmp_path, ploidy):
    rng = np.random.default_rng(0)
    dosages = rng.binomial(4, np.r_[0.02, np.full(199, 0.3)], (80, 200)) * ploidy / 4
    herd = gm.Genotypes.from_array(dosages, markers=samples.marker_map(200), ploidy=ploidy)
    result = gm.qc(herd, out=tmp_path, plots=False)
    assert_allclose(result.markers["maf"], dosages.mean(axis=0) / ploidy)
    assert result.markers["hwe_p"].isna().all()
    assert_array_equal(gm.read_genotypes(tmp_path / "genotypes.csv", ploidy=ploidy).dosages(), dosages[:, 1:])
    with pytest.raises(gm.InputError, match="--hwe needs"):
        gm.qc(herd, hwe=1e-6)


def test_the_command_writes_tables_a_figure_and_phased_genotypes(command, herd, tmp_path):
    write_vcf(herd.genotypes, tmp_path / "herd.vcf.gz")
    assert command("qc", "herd.vcf.gz", "--maf", 0.2, "--out", "out")[0] == 0
    assert (tmp_path / "out/markers.csv").read_text().startswith("marker,maf,missing,hwe_p,kept,reason\n")
    assert (tmp_path / "out/samples.csv").read_text().startswith("id,missing,heterozygosity,duplicate_of,kept,reason")
    assert (tmp_path / "out/qc.png").read_bytes().startswith(b"\x89PNG")
    kept = pd.read_csv("out/markers.csv")["kept"].to_numpy()
    assert_array_equal(gm.read_genotypes("out/genotypes.vcf.gz").phase.codes(), herd.genotypes.phase.codes()[kept])
    assert json.loads((tmp_path / "out/summary.json").read_text())["counts"]["markers_kept"] == kept.sum()


@pytest.mark.parametrize(("to", "name"), [(None, "genotypes.vcf.gz"), ("table", "genotypes.csv")])
def test_ids_with_blanks_survive(tmp_path, to, name):
    herd = samples.genotypes(random_mating(), ids=[f"line {i:03}" for i in range(200)])
    gm.qc(herd, to=to, plots=False, out=tmp_path)
    cleaned = gm.read_genotypes(tmp_path / name)
    assert_array_equal(cleaned.ids, herd.ids)
    assert_array_equal(cleaned.dosages(), herd.dosages())


def test_the_figure_counts_every_marker(faulty):
    bars = gm.qc(samples.genotypes(faulty)).plot().axes[1].collections
    assert [own.get_paths()[0].vertices[:, 1].sum() / 2 for own in bars] == [595, 5]  # a bar has two top corners


def test_the_input_is_never_replaced(command, faulty, tmp_path):
    write_bed(samples.genotypes(faulty), tmp_path / "herd.bed")
    command("qc", "herd.bed", "--no-plots", "--out", "out")
    before = (tmp_path / "out/genotypes.bed").read_bytes()
    (tmp_path / "alias").symlink_to("out")
    for source in ("out/genotypes.bed", "alias/genotypes"):
        status, said = command("qc", source, "--maf", 0.3, "--out", "out")
        assert (status, "is the input" in said) == (2, True)
    with pytest.raises(gm.InputError, match="is the input"):
        gm.qc(gm.read_genotypes("out/genotypes.bed"), maf=0.3).save("out")
    assert (tmp_path / "out/genotypes.bed").read_bytes() == before


def test_filters_that_leave_nothing_are_an_error():
    with pytest.raises(gm.InputError, match=r"reject all the markers.*600 for dropped chromosome"):
        gm.qc(samples.genotypes(random_mating()), drop_chromosomes="1,2")


def test_other_verbs_filter_only_when_asked_and_then_as_qc_does(faulty):
    herd = samples.genotypes(faulty)
    records = pd.DataFrame({"id": herd.ids, "y": np.nansum(faulty[:, :40], axis=1) + 3 * np.sin(np.arange(200))})
    filters = {"maf": 0.05, "max_missing": 0.05, "max_sample_missing": 0.1, "hwe": 1e-6}
    cleaned = gm.qc(herd).genotypes
    assert len(gm.fit(herd, records, trait="y").markers) == 600
    filtered = gm.fit(herd, records, trait="y", **filters)
    pd.testing.assert_frame_equal(filtered.breeding_values, gm.fit(cleaned, records, trait="y").breeding_values)
    assert filtered.summary["dropped"][:4] == gm.qc(herd).summary["dropped"]
    assert_allclose(gm.relationship(herd, **filters), gm.relationship(cleaned))
    assert gm.blocks(herd, "4snp", **filters).blocks["markers"].sum() == 595
