"""Alignment by name, place and allele, and merging on top of it."""

import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal

import genomerit as gm
from genomerit.data import collector
from genomerit.data.alignment import Alignment
from genomerit.data.markers import marker_table
from genomerit.data.merging import merge


def table(*pairs, names=None):
    """From counted/other alleles such as 'G/A', or '/A' for a marker fixed for A."""
    alleles = pd.DataFrame([pair.split("/") for pair in pairs], columns=["allele", "other_allele"])
    return marker_table(samples.marker_map(len(pairs), 1).assign(**alleles, **({"marker": names} if names else {})))


@pytest.mark.parametrize(
    ("wanted", "found", "verdicts"),
    [
        ("G/A G/A T/A G/A", "G/A A/G A/T C/A", "same swap swap out"),
        ("G/A G/A T/A AT/A", "C/T T/C A/T AT/A", "same swap same same"),
        ("G/A G/A T/A /A", "G/A C/T T/A /A", "same same out out"),
        ("G/A /A /A /A G/ T/A", "G/A /A /G /T /A /T", "same same swap swap same swap"),
        ("G/A /A /A", "C/T /T /A", "same same swap"),
        ("G/ G/ G/ G/", "G/ G/ A/ C/", "same same swap out"),
        ("G/A G/A C/A", "B/A B/A /A", "out out out"),
        ("G/A G/A G/A", "G/A G/A /", "same same out"),
        ("N/N N/N", "N/N N/N", "same same"),
    ],
)
def test_alleles(wanted, found, verdicts):
    alignment = Alignment.of(table(*found.split()), table(*wanted.split()))
    assert np.select([~alignment.usable, alignment.swapped], ["out", "swap"], "same").tolist() == verdicts.split()


def test_only_a_marker_without_a_name_is_found_by_its_place():
    wanted = table("G/A", "G/A", "G/A", "C/A", names=["rs1", ".", "rs3", "rs4"])
    found = table("A/G", "G/A", "G/A", "C/A", names=[".", "rs2", "other", "rs4:C"]).assign(chromosome="chr1")
    found["marker"] = found["marker"].replace("1:1000", "chr1:1000")
    assert Alignment.of(found, wanted).columns.tolist() == [0, 1, -1, 3]


@pytest.fixture
def phased():
    return samples.alleles(40, 120, 0.02)


def test_batches_chips_swaps_and_strands(phased):
    whole, rng = samples.genotypes(phased), np.random.default_rng(0)
    swapped = rng.random(120) < 0.5
    markers = whole.markers.assign(allele=np.where(swapped, "T", "C"), other_allele=np.where(swapped, "C", "T"))
    second = samples.genotypes(np.where(swapped[:, None], 1 - phased, phased), markers)
    first = whole.take_individuals(np.arange(25)).take_markers(np.arange(90))
    second = second.take_individuals(np.arange(25, 40)).take_markers(np.r_[rng.permutation(np.arange(30, 90)), 90:120])
    merged = gm.convert([first, second]).genotypes
    phased[:25, 90:] = phased[25:, :30] = np.nan
    phased[:, 90:] = np.where(swapped[90:, None], 1 - phased[:, 90:], phased[:, 90:])
    expected = samples.genotypes(phased)
    assert_array_equal(merged.ids, whole.ids)
    assert_array_equal(merged.dosages(), expected.dosages())
    assert_array_equal(merged.phase.words, expected.phase.words)


def test_repeated_samples_are_compared_and_never_settled_silently(phased, command, tmp_path):
    dosages = np.nan_to_num(phased).sum(axis=2)
    again = dosages[[3, 4, 9]]
    again[0, :6], again[1, 0] = (again[0, :6] + 1) % 3, np.nan
    first = dosages.copy()
    first[4, 1] = np.nan
    gm.convert(samples.genotypes(first), out=tmp_path / "a.bed")
    gm.convert(samples.genotypes(again, ids=["cow3", "cow4", "cow5"]), out=tmp_path / "b.vcf")
    status, errors = command("convert", "a.bed", "b.vcf", "--out", "all.vcf.gz")
    assert (status, "concordance" in errors, "'cow5'" in errors) == (0, True, True)
    report = pd.read_csv(tmp_path / "all.vcf.gz.concordance.csv", index_col="id")
    assert report.loc[["cow3", "cow4"], ["compared", "differing"]].to_numpy().tolist() == [[120, 6], [118, 0]]
    assert report["kept"].tolist() == [1, 1, 0]
    dosages[3, :6] = np.nan
    assert_array_equal(gm.read_genotypes(tmp_path / "all.vcf.gz").dosages(), np.delete(dosages, 5, axis=0))


def test_two_files_phases_are_joined_only_across_chromosomes(phased):
    whole = samples.genotypes(phased)
    merged = gm.convert([whole.take_markers(own) for own in np.split(np.arange(120), [50, 60])]).genotypes
    assert_array_equal(merged.dosages(), whole.dosages())
    assert (merged.unphased_counts() == (whole.dosages() == 1).sum(axis=0) * (np.arange(120) // 10 == 5)).all()


@pytest.mark.parametrize("fractions", [False, True])
def test_overlapping_batches_against_one_call_at_a_time(fractions, monkeypatch):
    monkeypatch.setattr(collector, "BLOCK_CALLS", 200)
    rng, table = np.random.default_rng(0), samples.marker_map(70)
    truth, parts, expected, disputed = samples.alleles(12, 70).sum(axis=2), [], {}, set()
    for _ in range(5):
        rows, columns = rng.permutation(12)[:7], rng.permutation(70)[:45]
        own = truth[np.ix_(rows, columns)].astype(float)
        own = np.where(rng.random(own.shape) < 0.05, rng.integers(3, size=own.shape), own)
        own = abs(own - 0.125 * fractions * rng.integers(3, size=own.shape))
        own[rng.random(own.shape) < 0.2] = np.nan
        parts.append(samples.genotypes(own, table.iloc[columns], rows))
        for i, j in np.argwhere(~np.isnan(own)):
            key = str(rows[i]), table["marker"][columns[j]]
            disputed |= {key} if abs(expected.setdefault(key, own[i, j]) - own[i, j]) > 0.5 else set()
    merged = gm.convert(parts, quiet=True).genotypes
    found = pd.DataFrame(merged.dosages(), merged.ids, merged.markers["marker"]).stack().dropna()
    assert disputed
    assert found.to_dict() == {key: value for key, value in expected.items() if key not in disputed}


def test_single_samples_name_only_the_alleles_that_they_carry(tmp_path):
    (tmp_path / "x.csv").write_text("id,a,b,c\nx,AA,TT,AG\n")
    (tmp_path / "y.csv").write_text("id,c,b,a\ny,GG,AA,GG\n")
    (tmp_path / "z.csv").write_text("id,a,b,c\nz,AG,AT,AA\n")
    merged = gm.convert([tmp_path / f"{own}.csv" for own in "xyz"]).genotypes
    assert merged.markers[["allele", "other_allele"]].sum(axis=1).tolist() == ["GA", "AT", "GA"]
    assert_array_equal(merged.dosages(), [[0, 0, 1], [2, 2, 2], [1, 1, 0]])


def test_dosages_merge_with_calls(phased):
    dosages = phased.sum(axis=2)
    dosages[20:] = abs(dosages[20:] - 0.125)
    other = samples.marker_map(120).assign(allele="A", other_allele="G")
    second = samples.genotypes(2 - dosages, other).take_individuals(np.arange(20, 40))
    merged = gm.convert([samples.genotypes(dosages[:20]), second]).genotypes
    assert_allclose(merged.dosages(), dosages, atol=1e-12)
    assert not merged.amounts.called


def test_a_declared_format_is_for_the_inputs_that_need_one(phased, command, tmp_path):
    herd = samples.genotypes(phased)
    gm.convert(herd.take_individuals(np.arange(30)), out=tmp_path / "old.bed")
    gm.convert(herd.take_individuals(np.arange(30, 40)), out=tmp_path / "new.snp", to="blupf90")
    assert command("convert", "old.bed", "new.snp", "--format", "blupf90", "--out", "all.csv")[0] == 0
    assert_array_equal(gm.read_genotypes(tmp_path / "all.csv").dosages(), herd.dosages())


def test_tables_that_count_opposite_alleles_are_refused():
    dosages = samples.alleles(60, 400).sum(axis=2)
    with pytest.raises(gm.InputError, match="count the other allele"):
        gm.convert([gm.Genotypes.from_array(dosages[:30]), gm.Genotypes.from_array(2 - dosages[30:], range(30, 60))])


def test_files_that_cannot_be_matched_are_refused(phased):
    herd = samples.genotypes(phased)
    with pytest.raises(gm.InputError, match="other alleles"):
        gm.convert([herd, replace(herd, markers=herd.markers.assign(allele="B"))])
    with pytest.raises(gm.InputError, match="No sample"):
        gm.convert([herd, replace(herd, ids=np.roll(herd.ids, 1))])


def test_a_marker_is_found_under_the_name_and_place_that_later_files_gave_it():
    def sample(who, markers, call):
        return gm.Genotypes.from_array(np.full((1, len(markers)), call), [who], markers)

    unnamed, named = table("G/A", names=["."]), table("G/A", "C/A", names=["rs1", "rs2"]).assign(position=1000)
    unplaced = table("G/A", names=["rs3"]).assign(chromosome="", position=0)
    tables = [unnamed, unplaced, named, table("C/A", names=["."]), unplaced.assign(chromosome="2", position=5)]
    tables.append(marker_table(tables[-1].assign(marker=".", chromosome="chr2")))
    merged = gm.convert([sample(f"cow{k}", own, k % 3) for k, own in enumerate(tables)], quiet=True).genotypes
    assert merged.markers["marker"].tolist() == ["rs1", "rs3", "rs2"]
    expected = [[0, 9, 9], [9, 1, 9], [2, 9, 2], [9, 9, 0], [9, 1, 9], [9, 2, 9]]
    assert np.nan_to_num(merged.dosages(), nan=9).tolist() == expected


def test_the_inputs_marker_tables_are_not_kept(phased):
    held = []

    def parts():
        for row in range(6):
            assert sum(own() is not None for own in held) <= 2
            part = samples.genotypes(phased[row : row + 1], ids=[row])
            held.append(weakref.ref(part.markers))
            yield part

    assert_array_equal(merge(parts())[0].dosages(), phased[:6].sum(axis=2))
