"""Readers against bed-reader and cyvcf2, round trips, and damaged files."""

import gzip

import bed_reader
import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_array_equal

import genomerit as gm
from genomerit.data import collector
from genomerit.formats import bgzf
from genomerit.formats.genotypes import vcf
from genomerit.formats.genotypes.bcf import read_bcf
from genomerit.formats.genotypes.bed import write_bed
from genomerit.formats.genotypes.hints import NO_HINTS
from genomerit.formats.genotypes.plink_lists import Listing, read_bim
from genomerit.formats.genotypes.vcf import write_vcf

SIZES = [(1, 1), (3, 17), (4, 16), (5, 4100), (66, 33)]
HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc\n"


def vcf_file(tmp_path, *records):
    lines = [
        f"1\t{k + 1}\tsnp{k}\tA\t{alt}\t.\t.\t.\t{rest}".replace(" ", "\t") for k, (alt, rest) in enumerate(records)
    ]
    (path := tmp_path / "herd.vcf").write_text(HEADER + "\n".join(lines) + "\n")
    return path


def assert_same(one, other):
    assert_array_equal(one.ids, other.ids)
    pd.testing.assert_frame_equal(one.markers, other.markers)
    assert_array_equal(one.calls.words, other.calls.words)


@pytest.mark.parametrize(("individuals", "markers"), SIZES)
def test_bed_both_ways_against_bed_reader(individuals, markers, tmp_path):
    dosages = samples.alleles(individuals, markers, 0.1).sum(axis=2)
    bed_reader.to_bed(tmp_path / "theirs.bed", dosages)
    assert_array_equal(gm.read_genotypes(tmp_path / "theirs").dosages(), dosages)
    write_bed(herd := samples.genotypes(dosages), tmp_path / "ours.bed")
    assert_array_equal(bed_reader.open_bed(tmp_path / "ours.bed").read(), dosages)
    assert_same(gm.read_genotypes(tmp_path / "ours.bed"), herd)


@pytest.mark.parametrize("name", ["herd.vcf", "herd.vcf.gz"])
@pytest.mark.parametrize(("individuals", "markers"), SIZES)
def test_vcf_round_trip_across_chunks(individuals, markers, name, tmp_path, monkeypatch):
    monkeypatch.setattr(vcf, "_CHUNK_BYTES", 1500)
    herd = samples.genotypes(samples.alleles(individuals, markers, 0.1))
    write_vcf(herd, tmp_path / name)
    read = gm.read_genotypes(tmp_path / name)
    assert_same(read, herd)
    assert_array_equal(read.full_phase().words, herd.full_phase().words)


def test_individuals_and_markers_are_taken_by_masks_as_by_numbers():
    herd = samples.genotypes(samples.alleles(5, 7))
    for rows in (np.ones(5, bool), pd.Series([False, True, True, False, True]), [-1, 0]):
        assert_array_equal(herd.take_individuals(rows).dosages(), herd.dosages()[rows])
    for columns in (np.ones(7, bool), np.arange(7) > 3, [-1, 0]):
        assert_array_equal(herd.take_markers(columns).dosages(), herd.dosages()[:, columns])
        assert_array_equal(herd.dosages(columns), herd.dosages()[:, columns])


def test_vcf_against_cyvcf2(tmp_path):
    cyvcf2 = pytest.importorskip("cyvcf2")
    phased = samples.alleles(37, 50, 0.1)
    write_vcf(samples.genotypes(phased), path := tmp_path / "herd.vcf")
    theirs = np.array([record.genotype.array()[:, :2] for record in cyvcf2.VCF(str(path))]).swapaxes(0, 1)
    assert_array_equal(np.where(theirs < 0, np.nan, theirs), phased)


def through_htslib(source, target, mode):
    cyvcf2 = pytest.importorskip("cyvcf2")
    reader = cyvcf2.VCF(str(source))
    writer = cyvcf2.Writer(str(target), reader, mode=mode)
    for record in reader:
        writer.write_record(record)
    writer.close()
    return target


def assert_same_in_all(one, other):
    assert_same(one, other)
    assert_array_equal(one.dosages(), other.dosages())
    assert_array_equal(one.full_phase().words, other.full_phase().words)
    assert (one.ploidy, one.amounts and one.amounts.called) == (other.ploidy, other.amounts and other.amounts.called)


BCF_RECORDS = {
    "calls": [
        ("G", "GT 0/1 1|0 0|1"),
        ("G", "GT:DP 1|1:1200 ./.:. 1|0"),
        ("G", "GT 1 0 ."),
        ("G", "GT 1 0|1 ."),
        ("G", "GT 0/. .|1 1/1"),
        (f"C,{'T' * 300}", "GT 1|2 2|2 0|1"),
        (",".join("C" * k for k in range(1, 71)), "GT 70|1 0/64 ."),
        (".", "GT 0/0 0/0 ./."),
    ],
    "dosages": [
        ("G", "GT:DS 0|1:0.9 1:0.8 0/0:."),
        ("C,T", "GT:DP:DS 1/2:9:1,.75 0/0:9:0,0 ./."),
        ("G", "DS 0.25 . 2"),
    ],
    "tetraploid": [("G", "GT . 0/0/0/1 1|1|1|0"), ("G", "GT 1/1/1/1 0/./1/1 1")],
    "phase sets": [("G", "GT:PS 0|1:1 1|0:1 0|0:1")],
}


def bcf_file(tmp_path, records, mode="wb"):
    """Beside the VCF that it was made from."""
    text = (path := vcf_file(tmp_path, *records)).read_text()
    about = "##contig=<ID=9>\n##contig=<ID=1,length=99>\n"
    about += '##INFO=<ID=DP,Number=1,Type=Integer,Description="a,ID=GT,IDX=7">\n'
    for name, number, kind in (("DP", 1, "Integer"), ("DS", "A", "Float"), ("GT", 1, "String"), ("PS", 1, "Integer")):
        about += f'##FORMAT=<ID={name},Number={number},Type={kind},Description="">\n'
    path.write_text(text.replace("#CHROM", f"{about}#CHROM"))
    return through_htslib(path, tmp_path / "herd.bcf", mode)


@pytest.mark.parametrize("mode", ["wb", "wbu"])
@pytest.mark.parametrize("records", BCF_RECORDS.values(), ids=BCF_RECORDS)
def test_a_bcf_means_what_its_vcf_does(records, mode, tmp_path, monkeypatch):
    monkeypatch.setattr(vcf, "_CHUNK_BYTES", 50)
    herd = gm.read_genotypes(bcf_file(tmp_path, records, mode))
    assert_same_in_all(herd, gm.read_genotypes(tmp_path / "herd.vcf"))
    for name in ("ours.bcf", "ours.vcf"):
        gm.convert(herd, out=tmp_path / name)
    theirs = through_htslib(tmp_path / "ours.bcf", tmp_path / "theirs.vcf", "w")
    assert_same_in_all(gm.read_genotypes(theirs), gm.read_genotypes(tmp_path / "ours.vcf"))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("GT 0/1 0/2 0/0", "not listed"),
        ("GT 0/1 0/0/1 0/0", "ploidy 2"),
        ("DS 1 2.5 0", "'b'"),
        ("DP 3 4 5", "neither"),
    ],
)
def test_bad_bcf_records(record, message, tmp_path):
    with pytest.raises(gm.InputError, match=f"record 2: at marker 'snp1'.*{message}"):
        gm.read_genotypes(bcf_file(tmp_path, [("G", "GT 0/0 0/0 0/1"), ("G", record)]))


def test_a_bcf_without_checksums_is_read_or_refused_whatever_byte_is_wrong(tmp_path):
    whole = (path := bcf_file(tmp_path, BCF_RECORDS["dosages"][:2], "wbu")).read_bytes()
    whole, refused = gzip.decompress(whole) if whole.startswith(b"\x1f") else whole, 0
    for at in range(whole.index(b"\n\0") + 2, len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xF3]) + whole[at + 1 :])
        try:
            assert read_bcf(path, NO_HINTS).shape[0] == 3
        except gm.InputError:
            refused += 1
    assert refused > 50


def test_a_bim_as_people_and_programs_write_it(tmp_path):
    text = '\n 01\t"a  0.5 1e+05 AT 0\r\n\nX b\u2028é 0 -3 A G \n01 c 0 123456789012 AT A'
    (path := tmp_path / "herd.bim").write_bytes(text.encode())
    expected = [['"a', "01", 100000, "AT", ""], ["b\u2028é", "X", 0, "A", "G"], ["c", "01", 123456789012, "AT", "A"]]
    assert read_bim(path).to_numpy().tolist() == expected
    Listing.read(path).write(tmp_path / "part.bim", np.array([False, True, True]))
    assert read_bim(tmp_path / "part.bim").to_numpy().tolist() == expected[1:]
    for fault, message in (("x", "line 5: the position '123456789012x'"), (" 7", "line 5: there are 7 columns")):
        path.write_bytes(text.replace("9012", f"9012{fault}").encode())
        with pytest.raises(gm.InputError, match=message):
            read_bim(path)


def test_every_kind_of_vcf_call(tmp_path):
    herd = gm.read_genotypes(
        vcf_file(
            tmp_path,
            ("G", "GT 0/1 1|0 0|1"),
            ("G", "GT:DP:GQ 1|1:12:99 ./.:. 1|0"),
            ("G", "GT 1 0 ."),
            ("G", "GT 0/. .|1 1/1"),
            ("C,T", "GT 1|2 2|2 0|1"),
            (".", "GT 0/0 0/0 ./."),
        )
    )
    nan = np.nan
    assert_array_equal(
        herd.dosages().T, [[1, 1, 1], [2, nan, 1], [2, 0, nan], [nan, nan, 2], [1, 0, 1], [1, 2, 0], [0, 0, nan]]
    )
    assert herd.phase.codes().tolist() == [[2, 1, 0], [0, 0, 1], [0, 0, 0], [0, 0, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0]]
    assert herd.markers["marker"].tolist()[4:6] == ["snp4:C", "snp4:T"]


def test_dosages_are_read_beside_the_calls(tmp_path):
    records = [
        ("G", "GT 0/1 0/0 1/1"),
        ("G", "GT:DS 0|1:0.9 1:0.8 0/0:."),
        ("C,T", "GT:DP:DS 1/2:9:1,.75 0/0:9:0,0 ./."),
    ]
    herd = gm.read_genotypes(path := vcf_file(tmp_path, *records))
    assert_array_equal(herd.dosages().T, [[1, 0, 2], [0.9, 1.6, 0], [1, 0, np.nan], [0.75, 0, np.nan]])
    assert (herd.amounts.called, herd.phase.codes()[1, 0]) == (True, 0)
    assert_array_equal(gm.read_genotypes(path, hard_calls=True).dosages()[:, 1], [1, 2, 0])
    herd = gm.read_genotypes(vcf_file(tmp_path, ("G", "DS 0.25 . 2")))
    assert_array_equal(herd.dosages().T, [[0.25, np.nan, 2]])
    assert not herd.amounts.called


def test_a_vcf_proves_its_ploidy(tmp_path):
    herd = gm.read_genotypes(vcf_file(tmp_path, ("G", "GT . 0/0/0/1 1|1|1|0"), ("G", "GT 1/1/1/1 0/./1/1 0/0/0/0")))
    assert (herd.ploidy, herd.phase) == (4, None)
    assert_array_equal(herd.dosages().T, [[np.nan, 1, 3], [4, np.nan, 0]])


def test_a_fault_in_a_late_block_has_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(vcf, "_CHUNK_BYTES", 100)
    monkeypatch.setattr(bgzf, "_MOST_TEXT", 37)
    for late in range(12, 18):
        records = [("G", "GT 0/0 0/1 1/1")] * late + [("G", "GT 0/0 0/x 1/1")] * 9
        (path := tmp_path / "herd.vcf.gz").write_bytes(
            bgzf.compress(vcf_file(tmp_path, *records).read_bytes()) + bgzf.END
        )
        with pytest.raises(gm.InputError, match=f"line {late + 3}: at marker 'snp{late}'"):
            gm.read_genotypes(path)


def test_phase_sets_are_not_taken_for_whole_chromosomes(tmp_path):
    herd = gm.read_genotypes(vcf_file(tmp_path, ("G", "GT:PS 0|1:1 1|0:1 0|0:1"), ("G", "GT:PS 0|1:2 1|0:1 0|0:1")))
    assert herd.phase is None


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (("G", "GT 0/1 0/2 0/0"), "line 4.*'snp1'.*'b' is '0/2'.*does not list"),
        (("G", "GT 0/1 0/1"), "line 4.*ends before the call of 'c'"),
        (("G", "GT 0/1 0/1 0/1 0/1"), "more calls"),
        (("G", "GT 0/1 A/G 0/1"), "'A/G', which is not a genotype"),
        (("G", "GT 0/1 0/1 0/"), "not a genotype"),
        (("G", "DP 3 4 5"), "GT"),
        (("G", "GT 0/1 0/0/1 0/0"), "'b' is '0/0/1'.*ploidy 2"),
        (("G", "GT:DS 0/1:1 0/0:2.5 0/0:0"), "'b'.*not a dosage"),
        (("G", "DS 1 0"), "ends before the call of 'c'"),
    ],
)
def test_bad_vcf_records(record, message, tmp_path):
    with pytest.raises(gm.InputError, match=message):
        gm.read_genotypes(vcf_file(tmp_path, ("G", "GT 0/0 0/0 0/0"), record))


def test_a_bgzf_file_cut_between_blocks_is_refused(tmp_path):
    text = vcf_file(tmp_path, ("G", "GT 0/0 0/1 0/0")).read_bytes()
    stream = gzip.compress(text, mtime=0)
    block = (
        b"\x1f\x8b\x08\x04"
        + stream[4:10]
        + b"\x06\x00BC\x02\x00"
        + (len(stream) + 7).to_bytes(2, "little")
        + stream[10:]
    )
    (path := tmp_path / "cut.vcf.gz").write_bytes(block)
    with pytest.raises(gm.InputError, match="cut short"):
        gm.read_genotypes(path)


@pytest.mark.parametrize("name", ["herd.vcf", "herd.vcf.gz", "herd.bed", "herd.bim", "herd.fam", "herd.csv"])
def test_damage_gives_a_clear_error_or_a_whole_table(name, tmp_path):
    herd, rng, path = samples.genotypes(samples.alleles(9, 20, 0.05)), np.random.default_rng(0), tmp_path / name
    write_bed(herd, tmp_path / "herd.bed")
    for own in ("herd.vcf", "herd.vcf.gz"):
        write_vcf(herd, tmp_path / own)
    pd.DataFrame(herd.dosages(), herd.ids, herd.markers["marker"]).to_csv(tmp_path / "herd.csv")
    whole, refused = path.read_bytes(), 0
    for trial in range(120):
        at = rng.integers(len(whole))
        path.write_bytes(
            [whole[:at], whole[:at] + rng.bytes(1) + whole[at + 1 :], whole[:at] + whole[at + 3 :]][trial % 3]
        )
        try:
            read = gm.read_genotypes(path, quiet=True)
        except gm.InputError as error:
            assert "herd." in str(error)
            refused += 1
        else:
            assert read.dosages().shape == (len(read.ids), len(read.markers))
    assert refused > 30


@pytest.mark.parametrize(
    "text",
    [
        "id,a,b,c\n007,0,1,2\n7,NA,2,1\n",
        "id\ta\tb\tc\r\n007\t0\t1\t2\r\n\r\n7\t\t2\t1",
        '"a" "b" "c"\n"007" 0 1 2\n"7" NA 2 1\n',
        "# chip 3\n,a,b,c\n007,0.0,1.0,2.0\n7,,2.0,1.0\n",
        "id;a;b;c\n007;0,0;1;2\n7;.;2;1\n",
        "id    a  b  c\n007   0  1  2 \n  7  NA  2  1\n",
    ],
)
def test_count_tables(text, tmp_path):
    (path := tmp_path / "herd.txt").write_text(text, newline="")
    herd = gm.read_genotypes(path)
    assert (herd.ids.tolist(), herd.markers["marker"].tolist()) == (["007", "7"], ["a", "b", "c"])
    assert_array_equal(herd.dosages(), [[0, 1, 2], [np.nan, 2, 1]])


@pytest.mark.parametrize("mark", [",", "\t", " "])
def test_cells_of_every_length_across_blocks(mark, tmp_path, monkeypatch):
    monkeypatch.setattr(collector, "BLOCK_CALLS", 100)
    meanings = {"0": 0, "1": 1, "2": 2, ".": np.nan, "NA": np.nan, ".5": 0.5, "1.": 1, '"2"': 2, "0.25": 0.25, "0/1": 1}
    cells = np.random.default_rng(0).choice(list(meanings), (30, 17))
    lines = [mark.join(["id", *(f"m{j}" for j in range(17))])]
    lines += [mark.join([f"Zoë{i}", *row]) + ["", "\n", "\n# année"][i % 3 * (i < 29)] for i, row in enumerate(cells)]
    (path := tmp_path / "herd.txt").write_text("\n".join(lines), "utf-8", newline="\r\n")
    assert_array_equal(gm.read_genotypes(path).dosages(), np.vectorize(meanings.get, [float])(cells))


def test_a_stray_value_in_a_table_is_placed(tmp_path):
    (path := tmp_path / "herd.csv").write_text("id,a,b\nx,0,1\ny,2,7\n")
    with pytest.raises(gm.InputError, match=r"line 3, marker 'b'.*'7'"):
        gm.read_genotypes(path)


def test_a_glob_joins_chromosomes_by_id(tmp_path):
    herd = samples.genotypes(samples.alleles(6, 42, 0.05))
    write_vcf(herd.take_markers(np.arange(21)), tmp_path / "chr2.vcf.gz")
    write_vcf(herd.take_markers(np.arange(21, 42)).take_individuals(np.arange(6)[::-1]), tmp_path / "chr10.vcf.gz")
    joined = gm.read_genotypes(tmp_path / "chr*.vcf.gz")
    assert_same(joined, herd)
    assert_array_equal(joined.phase.words, herd.phase.words)


def test_unnamed_markers_and_ids_that_repeat_across_families(tmp_path):
    properties = {
        "fid": ["f", "g"],
        "iid": ["1", "1"],
        "sid": [".", "."],
        "chromosome": ["3", "3"],
        "bp_position": [5, 9],
    }
    bed_reader.to_bed(tmp_path / "herd.bed", np.eye(2), properties)
    herd = gm.read_genotypes(tmp_path / "herd.bed")
    assert (herd.ids.tolist(), herd.markers["marker"].tolist()) == (["f_1", "g_1"], ["3:5", "3:9"])
