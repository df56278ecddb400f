"""Every format that can be written: round trips, other programs' readings, and damaged files."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal

import genomerit as gm
from genomerit.data import collector
from genomerit.formats.genotypes import pgen, registry

NAMES = {
    "bed": "herd.bed",
    "ped": "herd.ped",
    "raw": "herd.raw",
    "pgen": "herd.pgen",
    "vcf": "herd.vcf.gz",
    "bcf": "herd.bcf",
    "hapmap": "herd.hmp.txt",
    "blupf90": "herd.snp",
    "fimpute": "herd.geno",
    "findhap": "herd",
    "gvchap": "herd",
    "table": "herd.csv",
}
UNPROVABLE = ("blupf90", "findhap", "gvchap")
LIBRARIES = {"pgen": "pgenlib"}


def written(genotypes, name, folder, **options):
    """A function that reads the file again."""
    pytest.importorskip(LIBRARIES.get(name, "numpy"))
    gm.convert(genotypes, out=folder / NAMES[name], to=name, quiet=True)
    declared = name if name in UNPROVABLE else None
    return lambda: gm.read_genotypes(folder / NAMES[name], format=declared, quiet=True, **options)


def mixed_herd(individuals, markers, missing=0.1):
    """With every order of alleles, and some markers fixed."""
    pairs = np.array([["G", "A"], ["A", "C"], ["T", "A"], ["C", "G"], ["C", "T"]])[np.arange(markers) % 5]
    phased = samples.alleles(individuals, markers, missing)
    phased[:, 3::11], phased[:, 4::13] = 0, 1
    return samples.genotypes(phased, samples.marker_map(markers).assign(allele=pairs[:, 0], other_allele=pairs[:, 1]))


def copies_of(genotypes, markers):
    """Dosages of the alleles that `markers` counts."""
    own = genotypes.markers
    assert own["marker"].tolist() == markers["marker"].tolist()
    swapped = (own["allele"] == markers["other_allele"]) | (own["other_allele"] == markers["allele"])
    return np.where(swapped, 2 - genotypes.dosages(), genotypes.dosages())


def plink2(*arguments, folder):
    if not shutil.which("plink2"):
        pytest.skip("plink2 is not on PATH")
    subprocess.run(
        ["plink2", "--threads", "1", "--memory", "640", *arguments], cwd=folder, check=True, capture_output=True
    )


def test_every_writer_is_covered():
    assert {name for name, own in registry.FORMATS.items() if own.write} == set(NAMES)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("individuals", "markers"), [(1, 1), (2, 16), (37, 83)])
def test_round_trip(name, individuals, markers, tmp_path, monkeypatch):
    monkeypatch.setattr(collector, "BLOCK_CALLS", 300)
    herd = mixed_herd(individuals, markers, 0.1 * (individuals > 2))
    read = written(herd, name, tmp_path)()
    assert_array_equal(read.ids, herd.ids)
    assert_array_equal(copies_of(read, herd.markers), herd.dosages())
    kept = ["marker", "chromosome", "position"] if name == "ped" else list(herd.markers)
    pd.testing.assert_frame_equal(read.markers[kept], herd.markers[kept])
    assert_array_equal(
        read.full_phase().words,
        (herd if registry.FORMATS[name].phase else replace(read, phase=None)).full_phase().words,
    )


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("findhap", "fimpute")])
def test_markers_without_places_or_alleles_keep_their_counts(name, tmp_path):
    herd = gm.Genotypes.from_array(mixed_herd(9, 30).dosages())
    assert_array_equal(written(herd, name, tmp_path)().dosages(), herd.dosages())


@pytest.mark.parametrize("name", ["raw", "pgen", "vcf", "bcf", "table"])
@pytest.mark.parametrize("decimals", [3, 12])
def test_fractional_dosages(name, decimals, tmp_path, monkeypatch):
    monkeypatch.setattr(collector, "BLOCK_CALLS", 100)
    dosages = mixed_herd(21, 40).dosages()
    dosages[8:, 20:] = abs(dosages - np.random.default_rng(0).uniform(0, 0.6, dosages.shape))[8:, 20:].round(decimals)
    read = written(samples.genotypes(dosages), name, tmp_path)()
    stored_exactly = decimals == 3 or name != "pgen"  # which has steps of 1/16,384
    assert_allclose(read.dosages(), dosages, atol=2e-7 if stored_exactly else 1e-4, rtol=0)


@pytest.mark.parametrize(("name", "options"), [("vcf", {}), ("bcf", {}), ("table", {"ploidy": 4})])
def test_polyploids(name, options, tmp_path):
    dosages = samples.alleles(11, 23, 0.05).sum(axis=2) + samples.alleles(11, 23, seed=1).sum(axis=2)
    read = written(gm.Genotypes.from_array(dosages, ploidy=4), name, tmp_path, **options)()
    assert read.ploidy == 4
    assert_array_equal(read.dosages(), dosages)


def test_fractions_are_rounded_only_on_request(tmp_path):
    herd = samples.genotypes(np.array([[0.2, 1.4], [1.7, np.nan]]))
    with pytest.raises(gm.InputError, match="--hard-calls"):
        gm.convert(herd, out=tmp_path / "herd.bed")
    assert not list(tmp_path.iterdir())
    gm.convert(herd, out=tmp_path / "herd.bed", hard_calls=True)
    assert_array_equal(gm.read_genotypes(tmp_path / "herd.bed").dosages(), [[0, 1], [2, np.nan]])


@pytest.mark.parametrize(
    ("name", "flag"), [("vcf", "--vcf"), ("bcf", "--bcf"), ("pgen", "--pfile"), ("bed", "--bfile")]
)
def test_plink2_reads_ours_and_we_read_its(name, flag, tmp_path):
    herd = mixed_herd(30, 70)
    written(herd.take_markers(np.random.default_rng(0).permutation(70)), name, tmp_path)
    source = (flag, "herd" if flag.endswith("file") else NAMES[name], "--out", "theirs")
    plink2(*source, "--make-pgen", "vzs", "--export", "A", "Av", "ped", folder=tmp_path)
    plink2(*source, "--export", "tped", "bcf", folder=tmp_path)
    for suffix in ("raw", "traw", "ped", "tped", "bcf", "pgen"):
        pytest.importorskip(LIBRARIES.get(suffix, "numpy"))
        read = gm.read_genotypes(tmp_path / f"theirs.{suffix}")
        assert_array_equal(copies_of(read, herd.markers), herd.dosages())
    if name != "bed":
        assert_array_equal(read.phase.words, herd.phase.words)


def test_several_alleles_and_dosages_in_plink2s_pgen(tmp_path):
    pytest.importorskip("pgenlib")
    head = '##fileformat=VCFv4.2\n##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    head += "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c\n"
    records = {
        "alleles": ("1 5 x A C,T . . . GT 1|2 2/0 ./.\n1 9 y G T . . . GT 1|0 0|1 1|1\n", []),
        "dosages": ("1 5 x A C . . . GT:DS 0|1:0.95 0/0:0.3 ./.:.\n1 9 y G T . . . GT 1|0 0|1 1|1\n", ["dosage=DS"]),
    }
    for name, (text, flags) in records.items():
        (tmp_path / f"{name}.vcf").write_text((head + text).replace(" ", "\t"))
        plink2("--vcf", f"{name}.vcf", *flags, "--make-pgen", "--out", name, folder=tmp_path)
        ours, theirs = (gm.read_genotypes(tmp_path / f"{name}.{own}") for own in ("vcf", "pgen"))
        pd.testing.assert_frame_equal(ours.markers, theirs.markers)
        assert_array_equal(ours.dosages(), theirs.dosages())
        assert_array_equal(ours.phase.words, theirs.phase.words)


@pytest.mark.parametrize("call", ["0/1", "0|1"])
def test_a_pgens_only_fraction_is_found_in_a_late_header_block(call, tmp_path):
    pytest.importorskip("pgenlib")
    lines = ["##fileformat=VCFv4.2", '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">']
    lines += ["#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b"]
    lines += [f"1 {k + 1} m{k} A C . . . GT {call} 1/1" for k in range(66_000)]
    lines += ["1 70000 last A C . . . GT:DS 0/1:0.95 0/0:0", ""]
    (tmp_path / "herd.vcf").write_text("\n".join(lines).replace(" ", "\t"))
    plink2("--vcf", "herd.vcf", "dosage=DS", "--make-pgen", "--out", "herd", folder=tmp_path)
    assert_array_equal(gm.read_genotypes(tmp_path / "herd.pgen").dosages()[:, -2:], [[1, 0.95], [2, 0]])


def test_long_alleles_are_spelt_whole(tmp_path):
    alleles = ["T" * k for k in range(1, 28, 3)]
    herd = samples.genotypes(samples.alleles(6, 9, 0.1), samples.marker_map(9).assign(allele=alleles, other_allele="A"))
    written(herd, "ped", tmp_path)
    for line, calls in zip((tmp_path / "herd.ped").read_text().splitlines(), herd.calls.codes().T, strict=True):
        pairs = [["A A", f"A {own}", f"{own} {own}", "0 0"][call] for own, call in zip(alleles, calls, strict=True)]
        assert line.split(" ", 6)[6] == " ".join(pairs)


@pytest.mark.parametrize("name", NAMES)
def test_damage_gives_a_clear_error_or_nearly_the_same_calls(name, tmp_path):
    herd, rng = mixed_herd(7, 24), np.random.default_rng(0)
    read, refused = written(herd, name, tmp_path), 0
    paths = sorted(
        path for path in tmp_path.rglob("*") if path.is_file() and not path.name.endswith(("file", "options"))
    )
    for trial in range(90):
        path = paths[trial // 3 % len(paths)]
        whole = path.read_bytes()
        at = rng.integers(len(whole))
        path.write_bytes(
            [whole[:at], whole[:at] + rng.bytes(1) + whole[at + 1 :], whole[:at] + whole[at + 3 :]][trial % 3]
        )
        try:
            damaged = read()
        except gm.InputError as error:
            assert "herd" in str(error)
            refused += 1
        else:
            ours = pd.DataFrame(herd.dosages() == 1, herd.ids, herd.markers["marker"])
            theirs = pd.DataFrame(damaged.dosages() == 1, damaged.ids, damaged.markers["marker"])
            ours, theirs = ours.align(theirs, join="inner")
            # No call is shifted. A pgen file has no checksum, and codes a marker by its difference from another.
            assert name == "pgen" or (ours != theirs).to_numpy().sum() <= 4, (path.name, trial)
        path.write_bytes(whole)
    assert refused > 20


@pytest.mark.parametrize(("name", "module"), LIBRARIES.items())
def test_a_missing_extra_is_refused_with_its_install_line(name, module, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(gm.InputError, match=rf'pip install "\.\[{name}\]"'):
        gm.convert(mixed_herd(3, 3), out=tmp_path / NAMES[name])


def test_nothing_is_replaced_unasked_and_inputs_never(command, tmp_path):
    gm.convert(mixed_herd(5, 9), out=tmp_path / "herd.bed")
    (tmp_path / "copy.fam").write_text("notes")
    status, errors = command("convert", "herd.bed", "--out", "copy.bed")
    assert (status, "copy.fam exists" in errors, (tmp_path / "copy.bed").exists()) == (2, True, False)
    assert command("convert", "herd.bed", "--out", "copy.bed", "--overwrite")[0] == 0
    status, errors = command("convert", "herd", "--out", "herd.bed", "--overwrite")
    assert (status, "one of the inputs" in errors) == (2, True)
    assert len(list(tmp_path.iterdir())) == 6


def test_ids_that_a_format_cannot_hold(tmp_path):
    herd = samples.genotypes(np.eye(4), ids=["Daisy 2", "=1+1", 'a,"b"', "#7"])
    with pytest.raises(gm.InputError, match="'Daisy 2', whose blanks"):
        gm.convert(herd, out=tmp_path / "herd.bed")
    for name in ("table", "vcf", "findhap"):
        assert_array_equal(written(herd, name, tmp_path)().ids, herd.ids)
    assert "\n'=1+1," in (tmp_path / "herd.csv").read_text()


def test_a_matrix_goes_round_its_formats(command, tmp_path, herd):
    built = gm.relationship(herd.genotypes, "additive", to="gcta", out=tmp_path / "built")
    chain = ["built/additive.grm.bin", "a.tsv", "b.npy", "c.csv", "d.grm.bin"]
    for source, target in zip(chain, chain[1:], strict=False):  # noqa: RUF007
        assert command("convert", source, "--out", target)[0] == 0
    assert_allclose(np.load(tmp_path / "b.npy"), built["additive"], atol=1e-6)
    for suffix in ("bin", "id"):
        assert (tmp_path / f"d.grm.{suffix}").read_bytes() == (tmp_path / f"built/additive.grm.{suffix}").read_bytes()
    assert command("convert", "built/additive.npy", "--out", "e.tsv")[0] == 0
    (tmp_path / "d.grm.bin").write_bytes(b"\0" * 40)
    assert "cut short" in command("convert", "d.grm.bin", "--out", "f.tsv")[1]


def test_plink2s_matrix_is_read(tmp_path):
    written(samples.genotypes(samples.alleles(60, 40)), "bed", tmp_path)
    plink2("--bfile", "herd", "--make-grm-bin", "--out", "theirs", folder=tmp_path)
    plink2("--bfile", "herd", "--make-rel", "square", "--out", "theirs", folder=tmp_path)
    gm.convert(tmp_path / "theirs.grm.bin", out=tmp_path / "ours.npy")
    assert_allclose(np.load(tmp_path / "ours.npy"), np.loadtxt(tmp_path / "theirs.rel"), atol=1e-5)


def test_a_misleading_name_and_a_folder_are_refused(tmp_path):
    genotypes = samples.herd(10, 20).genotypes
    with pytest.raises(gm.InputError, match="another format than vcf"):
        gm.convert(genotypes, out=tmp_path / "herd.bed", to="vcf")
    gm.convert(genotypes, out=tmp_path / "herd.bed")
    with pytest.raises(gm.InputError, match=r"is a folder.*herd\.bed"):
        gm.read_genotypes(tmp_path)


@pytest.mark.parametrize("name", ["pgen", "ped", "hapmap"])
def test_many_blocks_with_alleles_that_first_appear_late(name, monkeypatch, tmp_path):
    if name in LIBRARIES:
        pytest.importorskip(LIBRARIES[name])
    for module in (collector, pgen):
        monkeypatch.setattr(module, "BLOCK_CALLS", 20_000)
    rng = np.random.default_rng(0)
    alleles = (rng.random((300, 400, 2)) < rng.choice([0.002, 0.5, 0.998], (400, 1))).astype(float)
    alleles[rng.random((300, 400)) < 0.05] = np.nan
    alleles[-1] = [0, 1]
    herd = samples.genotypes(alleles)
    gm.convert(herd, out=(path := tmp_path / NAMES[name]), quiet=True)
    if name == "ped":
        path.write_text(path.read_text().replace(" A", "\tA"))
    found = gm.read_genotypes(path, threads=3, quiet=True)
    assert_array_equal(found.dosages(), herd.dosages())
    assert name != "pgen" or np.array_equal(found.phase.words, herd.phase.words)
