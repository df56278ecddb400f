"""Other programs' answers: rrBLUP 4.6.3, gaston 1.6, EPIHAP 1.0.0, and the textbook of Mrode and Pocrnic.

Each tolerance follows from the digits that the reference gives, or from how far its programs agree.
"""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import genomerit as gm


@pytest.fixture(scope="module")
def mice(reference_data):
    folder = reference_data / "mice"
    return folder, gm.read_genotypes(folder / "mice.bed"), json.loads((folder / "expected/reml.json").read_text())


def variances_of(result, trait, column="variance"):
    return result.variances.query("trait == @trait and term != 'genetic'").set_index("term")[column].to_dict()


def test_the_mice_bed_and_vcf_agree(mice):
    phased = gm.read_genotypes(mice[0] / "mice.phased.vcf.gz")
    assert np.array_equal(phased.calls.words, mice[1].calls.words)
    pd.testing.assert_frame_equal(phased.markers, mice[1].markers)


def test_mice_matrices(mice):
    built = gm.relationship(mice[1], "additive,dominance")
    for term in ("additive", "dominance"):
        assert_allclose(built[term][:3, :3], mice[2]["grm"][f"{term}_top_left"], atol=1e-9)


def test_mice_additive_model(mice):
    folder, genotypes, answers = mice
    result = gm.fit(genotypes, folder / "phenotypes.csv", trait="body_weight,hdl", factor="sex")
    diagonal = np.asarray(gm.relationship(genotypes)).diagonal()
    for trait in ("body_weight", "hdl"):
        gaston, blup = answers[trait]["a_gaston"], pd.read_csv(folder / f"expected/blup_{trait}.csv")
        values, fixed = (
            result.breeding_values.query("trait == @trait"),
            result.fixed_effects.query("trait == @trait").dropna(),
        )
        assert variances_of(result, trait) == pytest.approx(gaston["variance"], rel=1e-6)
        assert variances_of(result, trait, "se") == pytest.approx(gaston["derived"]["variance_se"], rel=1e-6)
        assert result.summary["traits"][trait]["log_likelihood"] == pytest.approx(gaston["derived"]["loglik"], abs=1e-5)
        assert_allclose(fixed[["estimate", "se"]].T, [gaston["fixed"], gaston["derived"]["fixed_se"]], rtol=1e-7)
        assert_allclose(values["breeding_value"], blup["a_gaston"], atol=1e-6)
        assert_allclose(values["breeding_value"], blup["a_rrblup"], atol=2e-5)
        variance = answers[trait]["a_rrblup"]["variance"]["additive"] * diagonal
        assert_allclose(values["reliability"], 1 - blup["a_rrblup_se"] ** 2 / variance, atol=2e-6)


def joint_matrices(result):
    """The additive and residual matrices, and their standard errors."""
    errors = np.sqrt(np.diag(result.summary["traits"]["hdl"]["variance_covariance"]))
    covariances = result.model.covariances
    return np.array([covariances["additive"], covariances["residual"]]), errors.reshape(2, 3)[:, [[0, 1], [1, 2]]]


def test_mice_bivariate_model(mice):
    """Against sommer and GEMMA 0.98.5 on the mice with both traits, and GCTA 1.94.1 on all of them."""
    folder, genotypes, _ = mice
    answers, records = (
        json.loads((folder / "expected/bivariate.json").read_text()),
        pd.read_csv(folder / "phenotypes.csv"),
    )
    model = {"trait": "body_weight,hdl", "factor": "sex", "joint": True}
    complete = gm.fit(genotypes, records.dropna(subset=answers["traits"]), **model)
    matrices, errors = joint_matrices(complete)
    for peer in (answers["sommer"], answers["gemma"]):
        assert_allclose(matrices, [peer["cov_additive"], peer["cov_residual"]], rtol=1e-5, atol=1e-6)
    # The average information is the mean of the expected and the observed, so its errors lie between these two's.
    low, high = ([answers[peer][f"cov_{term}_se"] for term in ("additive", "residual")] for peer in ("sommer", "gemma"))
    assert ((low < errors) & (errors < high)).all()
    blup = pd.read_csv(folder / "expected/bivariate_blup.csv", index_col="id")
    values = complete.breeding_values.pivot(index="id", columns="trait", values="breeding_value")
    assert_allclose(values.loc[blup.index, blup.columns], blup, atol=1e-5)

    everyone, gcta = gm.fit(genotypes, records, **model), answers["gcta_all_records"]
    matrices, errors = joint_matrices(everyone)
    assert_allclose(matrices, [gcta["cov_additive"], gcta["cov_residual"]], rtol=1e-5, atol=1e-6)
    assert_allclose(errors, [gcta["cov_additive_se"], gcta["cov_residual_se"]], rtol=1e-5, atol=1e-6)
    genetic = everyone.correlations.set_index("term").loc["genetic", ["correlation", "se"]].astype(float)
    assert_allclose(genetic, [gcta["genetic_correlation"], gcta["genetic_correlation_se"]], atol=1e-5)


def test_mice_dominance_and_cage_with_the_boundary_case(mice):
    folder, genotypes, answers = mice
    options = {"trait": "body_weight,hdl", "factor": "sex", "random": "cage", "terms": "additive,dominance"}
    result = gm.fit(genotypes, folder / "phenotypes.csv", **options)
    assert variances_of(result, "body_weight") == pytest.approx(
        answers["body_weight"]["adc_gaston"]["variance"], rel=1e-6
    )
    assert variances_of(result, "hdl") == pytest.approx(answers["hdl"]["adc_sommer"]["variance"], rel=1e-5)
    assert variances_of(result, "hdl")["dominance"] == 0
    assert result.summary["traits"]["hdl"]["iterations"] <= 8
    for trait, tolerance in (("body_weight", 1e-6), ("hdl", 5e-5)):  # gaston holds hdl's dominance at 1e-6, not 0
        blup, values = (
            pd.read_csv(folder / f"expected/blup_{trait}.csv"),
            result.breeding_values.query("trait == @trait"),
        )
        for term in ("additive", "dominance"):
            assert_allclose(values[term], blup[f"adc_gaston_{term}"], atol=tolerance)


def test_wheat_from_a_table_of_zeros_and_ones(reference_data):
    folder = reference_data / "wheat"
    result = gm.fit(folder / "genotypes.csv", folder / "phenotypes.csv", trait="env1,env2,env4,env5")
    blup = pd.read_csv(folder / "expected/blup.csv")
    assert_allclose(
        result.variances.query("term == 'additive'")["variance"], [0.60297, 0.53503, 0.43164, 0.48855], atol=1e-5
    )
    for trait, values in result.breeding_values.groupby("trait"):
        assert_allclose(values["breeding_value"], blup[f"{trait}_g_rrblup"], atol=2e-5)
    with pytest.raises(gm.InputError, match="inbred"):
        gm.fit(folder / "genotypes.csv", folder / "phenotypes.csv", trait="env1", terms="additive,dominance")


@pytest.mark.parametrize(("answer", "weight"), [("answer", None), ("answer_weighted", "edc")])
def test_textbook_snp_blup(reference_data, answer, weight):
    case = json.loads((reference_data / "textbook/mrode.json").read_text())["snp_blup"]
    bulls = gm.Genotypes.from_array(case["genotypes"]["dosage"], ids=case["genotypes"]["id"])
    variances = {"additive": case["var_additive"], "residual": case["var_residual"]}
    result = gm.fit(
        bulls, pd.DataFrame(case["records"]), trait="dyd", scale="vanraden", variances=variances, weight=weight
    )
    assert_allclose(result.fixed_effects["estimate"], case[answer]["mean"], atol=1e-3)
    assert_allclose(result.markers["additive"], case[answer]["snp"], atol=1e-3)
    assert_allclose(result.breeding_values["breeding_value"], case[answer]["gebv"], atol=1e-3)


TERM_KEYS = {"a": "var_snp_a 3", "d": "var_snp_d 1", "h": "var_hap_a 3"}


def with_zero_covariables(path):
    """EPIHAP took three missing covariables as 0. genomerit leaves such records out, so the zeros are written in."""
    records = pd.read_csv(path, sep=r"\s+", dtype=str)
    covariables = ["Cov1", "Cov2", "Cov3"]
    records[covariables] = records[covariables].replace(r"-9999.*", "0", regex=True)
    return records.to_csv(sep=" ", index=False)


def same_table(found, expected, share=1e-5, **layout):
    """Text is equal, and numbers agree to a share of their column's largest. EPIHAP stops at changes of 1e-6."""
    found, expected = (pd.read_csv(own, **{"sep": r"\s+"} | layout) for own in (found, expected))
    shared = expected.columns if "Chr" not in found.columns[1:] else expected.columns.intersection(found.columns)
    assert len(found) == len(expected)
    for name in shared:
        if expected[name].dtype == float:
            assert_allclose(found[name], expected[name], rtol=0, atol=share * expected[name].abs().max(), err_msg=name)
        else:
            assert found[name].tolist() == expected[name].tolist()
    return list(found.columns) == list(expected.columns)


def greml_numbers(path):
    """The header, the last variances, and the numbers of the lines under them by label."""
    lines = path.read_text().splitlines()
    errors = next(k for k, line in enumerate(lines) if line.startswith("SE"))
    rows = {"variances": lines[errors - 1].split()[1::2], "SE": lines[errors].split()[1:]}
    rows |= {line.split(":")[0]: line.split(":")[1].split(",") for line in lines[errors + 2 :]}
    return lines[0].split(), {label: np.array(row, float) for label, row in rows.items()}


@pytest.mark.parametrize("run", [f"sim_{own}" for own in ("a", "d", "h", "ad", "ah", "dh", "adh")] + ["gappy_adh"])
def test_epihap_answers_from_its_own_files(reference_data, run, command, tmp_path):
    folder, (name, model) = reference_data / "gvchap-example", run.split("_")
    data = folder / name.replace("sim", "example")
    (tmp_path / "sim.phen").write_text(with_zero_covariables(folder / "sim.phen"))
    lines = [f"geno_snp {data}.dat", f"geno_map {folder}/example.map", "use_geno_hap Y", f"geno_hap {data}.hap"]
    lines += ["phenotype sim.phen", "missing_phen_val -9999111", "trait_col 7", "factors_counts 3", "factors_pos 2 2 3"]
    lines += ["covar_counts 3", "covar_pos 4 5 6", "load_grms Y", "grm_prefix saved", "var_snp_aa 0", "var_e 1"]
    lines += ["reml-ce-rel Y", "marker_effects Y", f"output_gblup_prefix ./out/{run}", *map(TERM_KEYS.get, model)]
    (tmp_path / "parameter.txt").write_text("\n".join(lines))
    assert command("gvchap", "parameter.txt")[0] == 0

    def both(ending):
        return tmp_path / f"out/{run}_{ending}", folder / f"expected/{run}_{ending}"

    (header, found), (expected_header, expected) = map(greml_numbers, both("greml.txt"))
    assert (header, list(found)) == (expected_header, list(expected))
    for label, row in expected.items():
        assert_allclose(found[label], row, rtol=0, atol=1e-5 * max(row.max(), 1), err_msg=label)
    assert same_table(*both("gblup.csv"), sep=",")
    assert same_table(*both("fixed_effect.txt"), nrows=9)
    assert same_table(*both("fixed_effect.txt"), skiprows=11, header=None)
    if "a" in model:  # without the additive term, EPIHAP scales the dominance effects wrongly
        assert same_table(*both("snp_effect.snpe"))
    if "h" in model:
        assert same_table(*both("haplotype_effect.snpe"))


def test_epihap_answers_from_gvchap_files(reference_data, command, tmp_path):
    folder = reference_data / "gvchap-example"
    shutil.copytree(folder / "gvchap-layout", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o700)
    status, said = command("gvchap", "parameter.txt")
    assert status == 0
    assert re.findall(r"\(no Cov\d\): \d, (.*)", said) == ["'4475', '25284'", "'3512'"]
    (tmp_path / "pheno.txt").write_text(with_zero_covariables(tmp_path / "pheno.txt"))
    gm.gvchap("parameter.txt")
    pd.read_csv("gblup.txt", sep=" ").to_csv("gblup.csv", index=False)
    assert same_table("gblup.csv", folder / "expected/sim_adh_gblup.csv", sep=",")
    assert same_table("hap_h2.snpe", folder / "expected/sim_adh_haplotype_effect.snpe")
    same_table("mrk_effect.snpe", folder / "expected/sim_adh_snp_effect.snpe")


@pytest.mark.parametrize("name", ["example", "gappy"])
def test_epihap_matrices(reference_data, name, command, tmp_path):
    folder = reference_data / "gvchap-example"
    lines = [f"geno_snp {folder / name}.dat", f"geno_hap {folder / name}.hap", "make_grms Y", "grm_prefix saved"]
    (tmp_path / "parameter.txt").write_text("\n".join([*lines, *TERM_KEYS.values()]))
    assert command("gvchap", "parameter.txt")[0] == 0
    for term, letters in {"additive": "A", "dominance": "D", "haplotype": "AH"}.items():
        expected = np.loadtxt(folder / f"expected/{name}_grm_{letters}.tsv")
        assert_allclose(np.load(f"saved.genomerit/{term}.npy"), expected, atol=1e-12)
