"""`gvchap` and `blocks --to gvchap`, on files made here."""

import contextlib
import gzip
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples
import twins
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit.formats.gvchap import haplotype_files
from genomerit.formats.gvchap.parameters import read_parameters

MODEL = {"trait": "y", "factor": "sex,pen", "covariate": "age"}
TERMS = "additive,dominance,haplotype"
GVCBLUP = """1000 #iterations
1.0 2.0 7.0 #Va, Vd and Ve
1.0e-08 #tolerance
pheno.txt #phenotypes
2 #trait
2 #factors
3 4 #their columns
0 #covariables
0 #their columns
150 #individuals
2 #chromosomes
60 geno_1 #a file a chromosome
60 geno_2
greml_ce #GREML
gblup_ce #GBLUP
#def_Q 1
use_ai_reml 1
output_mrk_effect effects.snpe
"""
EPIHAP = """geno_snp geno_1
use_geno_hap N
geno_hap absent
phenotype pheno.txt
trait_col 2
factors_counts 0
factors_pos 3
make_grms N
load_grms Y
grm_prefix saved/run
var_snp_a 3
var_snp_aa-inter 0
var_e 2
cin_var Y
output_gblup_prefix out/run
log_prefix log/run
"""


@pytest.fixture(scope="module")
def herd(herd):
    """With enough haplotype variance that no term ends at zero."""
    W = twins.haplotypes(herd.phased, twins.runs(120, 2))
    values = W @ np.random.default_rng(1).normal(size=W.shape[1])
    return replace(herd, records=herd.records.assign(y=herd.records["y"] + values / values.std()))


@pytest.fixture(scope="module")
def exported(herd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gvchap") / "files"
    gm.blocks(herd.genotypes, "2snp", to="gvchap", terms=TERMS, phenotypes=herd.records, out=folder, **MODEL)
    return folder


@pytest.fixture
def folder(exported, tmp_path, monkeypatch):
    shutil.copytree(exported, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def plain(exported, tmp_path_factory):
    return gm.gvchap(exported / "parameter.txt", out=tmp_path_factory.mktemp("plain"))


def edit(name, pattern, replacement, count=0):
    text, changes = re.subn(pattern, replacement, Path(name).read_text(), count=count, flags=re.MULTILINE)
    assert changes
    Path(name).write_text(text, newline="")


def blank_separated(name, **layout):
    return pd.read_csv(name, sep=r"\s+", **layout)


def same_values(result, other):
    pd.testing.assert_frame_equal(result.gblup, other.gblup, atol=1e-7)


def test_exported_files_give_the_answer_of_fit(herd, folder, command):
    fit = gm.fit(herd.genotypes, herd.records, terms=TERMS, blocks="2snp", **MODEL)
    frequencies = fit.haplotypes.groupby("block")["frequency"]
    assert (frequencies.nth(0).to_numpy() > frequencies.nth(1).to_numpy()).all()
    assert fit.variances["variance"].min() > 0
    assert command("gvchap", "parameter.txt")[0] == 0
    gblup, values = blank_separated("gblup.txt"), fit.breeding_values
    for letters, term in {"A": "additive", "D": "dominance", "AH": "haplotype", "G": "total"}.items():
        assert_allclose(gblup[f"GBLUP_{letters}"], values[term], atol=1e-6)
        assert_allclose(gblup[f"Reliability_{letters}"], values[f"{term}_reliability"], atol=1e-6)
    assert gblup["Train./Valid."].tolist() == ["T"] * 140 + ["V"] * 10
    snps, W = blank_separated("mrk_effect.snpe"), -twins.additive(herd.dosages)
    assert_allclose(W / np.sqrt(np.mean(np.sum(W**2, axis=1))) @ snps["Effect_A"], values["additive"], atol=1e-6)
    assert_allclose(snps["h2_mrk_D(%)"], 100 * fit.markers["dominance_heritability"], atol=1e-6)
    assert_allclose(blank_separated("hap_h2.snpe")["h2_hap_AH"], fit.blocks["heritability"], atol=1e-8)
    steps = blank_separated("greml.txt", nrows=fit.summary["traits"]["y"]["iterations"])
    assert_allclose(steps[["VA", "VD", "VAH", "VE"]].iloc[-1], fit.variances["variance"].drop(3), atol=1e-6)
    assert_allclose(steps["Tolerance_VE"][1:], steps["VE"].diff().abs()[1:], atol=1e-6)


def test_the_iterative_solver_writes_the_same_files(exported, plain, tmp_path):
    found = gm.gvchap(exported / "parameter.txt", solver="iterative", out=tmp_path)
    assert found.summary["traits"]["y"]["solver"] == "iterative"
    for table in ("gblup", "snp_effects", "block_heritabilities", "fixed_effects", "variances"):
        pd.testing.assert_frame_equal(getattr(found, table), getattr(plain, table), rtol=5e-3, atol=3e-3)
    steps = blank_separated(tmp_path / "greml.txt", nrows=found.summary["traits"]["y"]["iterations"])
    assert_allclose(steps[["VA", "VD", "VAH", "VE"]].iloc[-1], found.variances["variance"].drop(3), atol=1e-6)


@pytest.mark.parametrize("rule", ["5snp/2", "ld", "7kb"])
def test_exported_block_files_give_the_same_blocks(rule, tmp_path):
    order = np.random.default_rng(0).permutation(50)
    herd = samples.genotypes(samples.alleles(40, 50, 0.02), samples.marker_map(50).iloc[order])
    made = gm.blocks(herd, rule, to="gvchap", out=tmp_path)
    snps = gm.read_genotypes(str(tmp_path / "geno_*"), format="gvchap", map=tmp_path / "map.txt")
    assert_allclose(snps.dosages(), herd.dosages(np.argsort(order)))
    pd.testing.assert_frame_equal(gm.blocks(snps, tmp_path).blocks.iloc[:, :5], made.blocks.iloc[:, :5])
    counts = re.findall(r"geno_hap (\d+)", (tmp_path / "parameter.txt").read_text())
    assert list(map(int, counts)) == made.blocks.groupby("chromosome").size().tolist()
    with pytest.raises(gm.InputError, match="a marker filter would shift"):
        gm.blocks(snps, tmp_path, maf=0.1)


@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        ("a b,c", {"to": "gvchap"}, "cannot hold the ID 'a b'"),
        ("a,b", {"trait": "y"}, "Add --to gvchap"),
        ("a,b", {"to": "gvchap", "trait": "y"}, "both --phenotypes and --trait"),
    ],
)
def test_what_cannot_be_exported(ids, options, message):
    with pytest.raises(gm.InputError, match=message):
        gm.blocks(samples.genotypes(samples.alleles(2, 8), ids=ids.split(",")), "2snp", **options)


@pytest.mark.parametrize("shift", [0, 2e7])
def test_fixed_effects_are_the_shortest_solution(herd, folder, shift):
    records = blank_separated("pheno.txt")
    records.assign(age=records["age"] + shift, twice=2 * records["age"]).to_csv("pheno.txt", sep=" ", index=False)
    edit("parameter.txt", "covar_pos 5", "covar_pos 5 6")
    result, records = gm.gvchap("parameter.txt"), blank_separated("pheno.txt")[:140]
    levels = [pd.get_dummies(records[name])[records[name].unique()] for name in ("sex", "pen")]
    X, b = np.column_stack([np.ones(140), *levels, records[["age", "twice"]]]), result.fixed_effects["Value"]
    assert result.fixed_effects["Level_name"][1:15].tolist() == [*records["sex"].unique(), *records["pen"].unique()]
    assert_allclose(X @ b, result.xb["Xb"], atol=1e-6)
    unseen = np.zeros((3, 17))  # directions that leave Xb as it is
    unseen[:2, 0], unseen[0, 1:3], unseen[1, 3:15], unseen[2, [0, 15, 16]] = 1, -1, -1, (-shift, 1, -0.5)
    assert_allclose(unseen @ b / np.linalg.norm(unseen, axis=1), 0, atol=1e-8)


def test_ties_go_to_the_last_to_appear_and_a_lone_copy_counts(folder):
    pairs = np.array([[7, 300], [5, 5], [300, 7], [9, -9999], [0, 2], [7, 300]])
    lines = ["ID b.1 b.2", *(f"cow{k} {first} {second}" for k, (first, second) in enumerate(pairs))]
    Path("labels").write_text("\n".join(lines))
    Path("step1").write_text("geno_hap labels\nvar_hap_a 1\nmake_grms Y\ngrm_prefix saved")
    gm.gvchap("step1")
    W = np.column_stack([(pairs == label).sum(axis=1) - 2 * np.sum(pairs == label) / 10 for label in (7, 5, 9, 2)])
    W[3:5] = 0
    assert_allclose(np.load("saved.genomerit/haplotype.npy"), twins.kernel(W), atol=1e-12)


def test_labels_as_pandas_and_r_write_them(tmp_path):
    (path := tmp_path / "labels").write_text('"a.1" "a.2"\n"x" 3.0 -9999.0\n"y" 1e+05 NA\n')
    found = haplotype_files.read(path, "-9999")
    assert (found.ids.tolist(), found.labels.tolist()) == (["x", "y"], [[[3, 0]], [[100_000, 0]]])


def test_files_as_windows_users_keep_them(folder, plain):
    Path("my data").mkdir()
    for path in folder.glob("*geno_*"):
        lines = path.read_text().splitlines()
        lines[1:] = lines[1:] if path.name == "geno_1" else lines[:0:-1]
        text = "\ufeff" + " \r\n".join(lines).replace("\t", "  ") + "\r\n\r\n"
        (folder / "my data" / path.name).write_bytes(
            gzip.compress(text.encode()) if "p_geno_2" in path.name else text.encode()
        )
        path.unlink()
    edit("parameter.txt", r"^(geno_\w+) \d+ ", r"\1 1016 .\\my data\\")
    edit("parameter.txt", r"^tolerance_var", "#var_snp_a 0\n\ntolerance")
    edit("parameter.txt", r"^num_iter .*", "num_iter 1e+05 # from R\nnum_threads 64\nvar_hap_d 0\ncolour blue")
    edit("parameter.txt", r"^output_hap_heritabilities .*", r"output_hap_effect .\\out\\y\\blocks.txt\nout_rel rel.txt")
    edit("parameter.txt", r"\n", "\r\n")
    edit("pheno.txt", r"\t([FM])\t", r" \1\t")
    result = gm.gvchap("parameter.txt")
    same_values(result, plain)
    warnings = "\n".join(result.summary["warnings"])
    assert warnings.count("not 1,016") == 4
    assert "'colour' is unknown" in warnings
    assert "out_rel was not written" in warnings
    assert Path("out/y/blocks_merged.snpe").is_file()


def test_paths_start_at_the_working_directory_before_the_parameter_files(folder, plain):
    shutil.copytree(folder, folder / "elsewhere")
    edit("elsewhere/pheno.txt", r"^(cow1\d)\t\S+", r"\1\t0")
    same_values(gm.gvchap("elsewhere/parameter.txt"), plain)
    assert Path("gblup.txt").exists()
    Path("pheno.txt").unlink()
    assert not np.allclose(gm.gvchap("elsewhere/parameter.txt").gblup["GBLUP_G"], plain.gblup["GBLUP_G"])
    assert Path("elsewhere/gblup.txt").exists()


def test_gaps_in_the_records_are_never_zeros(herd, folder):
    edit("pheno.txt", r"^(cow0)\t\S+", r"\1\tNA")
    edit("pheno.txt", r"^(cow1\t.*)\t\S+$", r"\1\t-9999")
    edit("pheno.txt", r"^(cow2\t.*)\t\S+$", r"\1\tNA")
    edit("pheno.txt", r"^cow3\t", "stranger\t")
    result = gm.gvchap("parameter.txt")
    fit = gm.fit(herd.genotypes, herd.records[4:], terms=TERMS, blocks="2snp", **MODEL)
    assert_allclose(result.gblup["GBLUP_G"], fit.breeding_values["total"], atol=1e-7)
    assert result.gblup["Train./Valid."][:5].tolist() == list("VVVVT")
    assert "Left out records (no age): 2: cow1 cow2\n" in Path("greml.txt.genomerit.log").read_text()


def test_repeated_records_add_no_permanent_term(folder):
    edit("pheno.txt", r"^(cow1\d)\t\S+(.*)", r"\g<0>\n\1\t5.5\2")
    result = gm.gvchap("parameter.txt")
    assert result.variances["term"].tolist() == [*TERMS.split(","), "genetic", "residual"]
    assert len(result.xb) == 150
    assert any("no permanent" in warning for warning in result.summary["warnings"])


@pytest.mark.parametrize("scale", ["diagonal", "vanraden"])
@pytest.mark.parametrize("no_columns", ["0 #their", "#their"])
def test_gvcblup(herd, folder, scale, no_columns):
    text = GVCBLUP.replace("0 #their", no_columns)
    Path("gparameter.dat").write_text(text.replace("#def_Q", "def_Q") if scale == "vanraden" else text)
    result = gm.gvchap("gparameter.dat")
    fit = gm.fit(herd.genotypes, herd.records, trait="y", factor="sex,pen", terms="additive,dominance", scale=scale)
    pd.testing.assert_frame_equal(result.variances, fit.variances.drop(columns="trait"))
    assert_allclose(blank_separated("gblup_ce", skiprows=2)["GBLUP_G"], fit.breeding_values["total"], atol=1e-6)
    assert blank_separated("effects.snpe").shape == (120, 16)
    assert_allclose(
        np.loadtxt(Path("greml_ce").read_text().splitlines()[-3:]).diagonal(), fit.variances["se"].drop(2) ** 2
    )


@pytest.mark.parametrize("line", range(15))
def test_a_gvcblup_file_that_lacks_a_line_is_never_read_as_another_model(folder, line):
    lines = GVCBLUP.splitlines()
    Path("gparameter.dat").write_text("\n".join(lines[:line] + lines[line + 1 :]))
    if line in (11, 12):
        assert "counts 2 chromosomes and lists 1" in gm.gvchap("gparameter.dat").summary["warnings"][0]
    else:
        with pytest.raises(gm.InputError, match=r"gparameter\.dat"):
            gm.gvchap("gparameter.dat")


def test_epihap_in_two_steps_with_known_variances(herd, folder):
    Path("step1").write_text(EPIHAP.replace("make_grms N", "make_grms Y"))
    Path("step2").write_text(EPIHAP)
    assert gm.gvchap("step1").summary["files"] == [str(Path("log/run_for_making_grms.log"))]
    assert gm.gvchap("step2").summary["counts"]["matrices_reused"] == 1
    half = herd.genotypes.take_markers(np.arange(60))
    fit, gblup = (
        gm.fit(half, herd.records, trait="y", variances="additive=3,residual=2"),
        pd.read_csv("out/run_gblup.csv"),
    )
    assert list(gblup) == ["ID", "GBLUP_A", "GBLUP_G", "Train./Valid."]
    assert_allclose(gblup["GBLUP_A"], fit.breeding_values["total"], atol=1e-6)


def test_saved_matrices_are_reused_only_for_the_same_genotypes(folder, plain):
    edit("parameter.txt", r"\Z", "load_g saved/run\n")
    same_values(gm.gvchap("parameter.txt"), plain)
    assert not Path("saved").exists()
    edit("parameter.txt", "load_g", "save_g")
    gm.gvchap("parameter.txt")
    edit("parameter.txt", "save_g", "load_g")
    again = gm.gvchap("parameter.txt")
    same_values(again, plain)
    assert again.summary["counts"]["matrices_reused"] == 3
    edit("hap_geno_1", r"^(cow5)\t\S+\t\S+", r"\1\t99\t99")
    assert gm.gvchap("parameter.txt").summary["counts"]["matrices_reused"] == 2


def test_haplotypes_alone_need_no_snp_files(herd, folder):
    edit("parameter.txt", r"^var_snp_[ad] ", r"#\g<0>")
    Path("geno_2").unlink()
    result, fit = (
        gm.gvchap("parameter.txt"),
        gm.fit(herd.genotypes, herd.records, terms="haplotype", blocks="2snp", **MODEL),
    )
    assert_allclose(result.gblup["GBLUP_AH"], fit.breeding_values["total"], atol=1e-7)
    assert not Path("mrk_effect.snpe").exists()


def test_the_merged_file_follows_blocks_to_their_snps(herd, tmp_path):
    (regions := tmp_path / "regions").write_text("1:2000-4000\n1:4000-5000\n2:70000-90000\n")
    gm.blocks(
        herd.genotypes, regions, to="gvchap", terms="haplotype", phenotypes=herd.records, trait="y", out=tmp_path / "x"
    )
    edit(tmp_path / "x/parameter.txt", r"^(geno_hap .*\n)(.*\n)", r"\2\1")
    blocks = gm.gvchap(tmp_path / "x/parameter.txt").block_heritabilities["h2_hap_AH"]
    expected = [(1, 0), *((k, blocks[1]) for k in (2, 3, 4)), (4, blocks[2]), (5, blocks[2])]
    expected += [(k, blocks[0] * (70 <= k <= 90)) for k in range(6, 121)]
    merged = pd.read_csv(tmp_path / "x/hap_h2_merged.snpe", sep="\t")
    assert blocks.min() > 0
    assert_allclose(np.column_stack([merged["Position"] / 1000, merged["h2_hap_AH"]]), expected, rtol=1e-6)
    with pytest.raises(gm.InputError, match="do not match the 3"):
        gm.gvchap(tmp_path / "x/parameter.txt", blocks="4snp")


def test_a_map_is_joined_by_name_and_by_order_only_where_names_differ(folder, plain):
    lines = Path("map.txt").read_text().splitlines()
    Path("map.txt").write_text("\n".join([lines[0], *lines[:0:-1]]))
    pd.testing.assert_frame_equal(gm.gvchap("parameter.txt").snp_effects, plain.snp_effects)
    Path("map.txt").write_text("\n".join(lines).replace("snp1", "snp-1"))
    result = gm.gvchap("parameter.txt")
    assert result.snp_effects["Position"].tolist() == plain.snp_effects["Position"].tolist()
    assert any("by order" in warning for warning in result.summary["warnings"])


def test_the_iteration_limit_exits_3_with_marked_results(folder, command):
    edit("parameter.txt", "num_iter 40000", "num_iter 2")
    assert command("gvchap", "parameter.txt")[0] == 3
    assert "NOT CONVERGED" in Path("greml.txt").read_text()
    assert len(blank_separated("gblup.txt")) == 150


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "message"),
    [
        ("parameter.txt", r"\Z", "var_snp_aa 6", "var_snp_aa '6' asks for a term"),
        ("parameter.txt", r"\Z", "var_hap_d 1", "haplotype dominance"),
        ("parameter.txt", r"\Z", "pairwise_effects Y", "epistatic"),
        ("parameter.txt", r"\Z", "def_Q 4", "def_Q '4' is not supported"),
        ("parameter.txt", r"\Z", "geno_snp 60 ./geno_2", "second time"),
        ("parameter.txt", "factors_pos", "factor_pos", "Did you mean 'factors_pos'"),
        ("parameter.txt", "traits_col 2", "traits_col 1", "2 or more"),
        ("parameter.txt", "traits_col 2", "traits_col 5", "two roles"),
        ("parameter.txt", "traits_col 2", "traits_col 6", "asks for column 6"),
        ("parameter.txt", "^var_snp_a .*", "var_snp_a 0,5", "line 2: var_snp_a '0,5' must be one number"),
        ("parameter.txt", "^var_", "#var_", "no genetic term"),
        ("parameter.txt", "^geno_hap", "#geno_hap", "no geno_hap line"),
        ("parameter.txt", "gblup.txt", "./sub/../pheno.txt", "one of the inputs"),
        ("parameter.txt", "gblup.txt", "parameter.txt", "one of the inputs"),
        ("parameter.txt", "gblup.txt", "hap_block_1", "one of the inputs"),
        ("parameter.txt", "gblup.txt", "greml.txt", "Two of the results"),
        ("parameter.txt", "gblup.txt", "map.txt/gblup", "cannot be written"),
        ("parameter.txt", "gblup.txt", ".", "cannot be written"),
        ("pheno.txt", r"\A.*\n", "", "Add a header"),
        ("pheno.txt", r"^(cow[12])\t\S+", r"\1\t-999", "looks like a code"),
        ("geno_2", r"^cow7\t.*\n", "", "only one has 'cow7'"),
        ("hap_geno_2", r"^cow7\t", "cow8\t", "more than one line for 'cow8'"),
        ("hap_geno_2", r"^cow7\t\S+", "cow7", "line 9: there are 59 haplotypes"),
        ("hap_geno_2", r"^cow7\t\S+", "cow7\t-1", "line 9, column 2: '-1'"),
        ("hap_geno_2", r"\A.*\n", "", "Add a header|only one has 'cow0'"),
    ],
)
def test_faults_are_named_and_nothing_is_written(folder, name, pattern, replacement, message):
    edit(name, pattern, replacement)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(gm.InputError, match=message):
        gm.gvchap("parameter.txt")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_failure_while_writing_leaves_the_earlier_results(folder, monkeypatch):
    def full_disk(summary):
        yield "the start"
        raise OSError(28, "No space left on device")

    Path("gblup.txt").write_text("earlier")
    before = set(folder.iterdir())
    monkeypatch.setattr("genomerit.formats.gvchap.outputs.log", full_disk)
    with pytest.raises(gm.InputError, match="No space"):
        gm.gvchap("parameter.txt")
    assert (set(folder.iterdir()), Path("gblup.txt").read_text()) == (before, "earlier")


def damaged(data, rng):
    at, length = rng.integers(len(data)), rng.integers(1, 12)
    junk = rng.choice([b"\0", b"\xff\xfe", b"\n", b" ", b"-", b"#", b'"', b"9" * 5000, b"1e999", b"nan", b"\\", b"\r"])
    cases = [
        data[:at],
        data[:at] + data[at + length :],
        data[:at] + junk + data[at:],
        data[:at] + junk + data[at + 1 :],
    ]
    return cases[rng.integers(4)]


@pytest.mark.parametrize("name", ["parameter.txt", "gvcblup", "epihap", "pheno.txt", "hap_geno_1", "hap_block_1"])
def test_damaged_files_never_give_a_traceback(folder, name):
    Path("gvcblup").write_text(GVCBLUP)
    Path("epihap").write_text(EPIHAP.replace("saved/", "").replace("out/", "").replace("log/", ""))
    rng, whole, refused = np.random.default_rng(list(name.encode())), Path(name).read_bytes(), 0
    for _ in range(25):
        Path(name).write_bytes(damaged(whole, rng))
        try:
            run = name if name in ("gvcblup", "epihap") else "parameter.txt"
            result = gm.gvchap(run, out="results", blocks=".")
            assert np.isfinite(result.gblup["GBLUP_G"]).all()
        except gm.InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("text", [GVCBLUP, EPIHAP], ids=["positional", "keyed"])
def test_damaged_parameters_are_refused_or_describe_a_model(text, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "parameters"
    for _ in range(300):
        path.write_bytes(damaged(text.encode(), rng))
        with contextlib.suppress(gm.InputError):
            found = read_parameters(path)
            assert found.terms
            assert all(0 < own < np.inf for own in found.variances.values())
            assert min(found.trait, *found.factors, *found.covariates, 2) == 2


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_haplotype_file_is_refused_or_read_as_it_stands(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "labels"
    labels = rng.choice([-9999, 0, 1, 2, 300, 70_000], (6, 8))
    whole = pd.DataFrame(labels, columns=list("aabbccdd")).to_csv(sep="\t", index_label="ID").encode()
    for attempt in range(100):
        path.write_bytes(damaged(whole, rng) if attempt else whole)
        try:
            found = haplotype_files.read(path, "-9999")
        except gm.InputError:
            assert attempt
            continue
        rows = [line.replace(b'"', b"").split() for line in path.read_bytes().splitlines()]
        cells = [row[1:] for row in list(filter(None, rows))[1:]]
        expected = [[0 if cell in (b"-9999", b"-", b"nan") else float(cell) for cell in row] for row in cells]
        assert found.labels.reshape(len(expected), -1).tolist() == expected
