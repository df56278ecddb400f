import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import genomerit as gm
from genomerit.tasks.options.simulating import SimulateOptions

SMALL = {"individuals": 120, "chromosomes": 2, "markers": 150, "history": 30, "quiet": True}


def test_the_command_writes_files_that_agree(command, tmp_path):
    assert command("simulate", "--individuals", 61, "--chromosomes", 2, "--markers", 45, "--out", "herd")[0] == 0
    vcf, bed = (gm.read_genotypes(tmp_path / "herd" / name) for name in ("genotypes.vcf.gz", "genotypes.bed"))
    assert (vcf.shape, vcf.unphased_counts().sum()) == ((61, 90), 0)
    assert_array_equal(vcf.dosages(), bed.dosages())
    pd.testing.assert_frame_equal(vcf.markers, bed.markers)
    columns = {
        "phenotypes": "id sex generation trait",
        "truth": "id breeding_value total",
        "pedigree": "id sire dam sex generation",
    }
    for name, expected in columns.items():
        table = pd.read_csv(tmp_path / f"herd/{name}.csv")
        assert (table.columns.tolist(), table["id"].tolist()) == (expected.split(), vcf.ids.tolist())


def test_the_seed_decides_and_the_threads_do_not():
    options = SMALL | {"traits": 2, "dominance": 0.1, "haplotype_share": 0.3, "qtl_place": "between"}
    one, three, other = (
        gm.simulate(**options, threads=threads, seed=seed) for threads, seed in [(1, 1), (3, 1), (1, 2)]
    )
    assert_array_equal(one.genotypes.phase.words, three.genotypes.phase.words)
    for name, table in one.tables.items():
        pd.testing.assert_frame_equal(table, three.tables[name], check_exact=True)
        assert not table.equals(other.tables[name])
    assert one.genotypes.shape == (120, 300)
    assert one.qtl.query("term == 'additive'")["marker"].str.startswith("qtl").all()


@pytest.mark.parametrize("effects", ["normal", "gamma"])
def test_true_values_are_the_sums_of_the_listed_effects(effects):
    herd = gm.simulate(**SMALL, heritability="0.3,0.5", dominance=0.2, haplotype_share=0.4, qtl_effects=effects)
    counts, places = herd.genotypes.dosages(), pd.Index(herd.genotypes.markers["marker"])
    first = (counts == 2) | (herd.genotypes.phase.codes().T == 1)
    for trait, truth in herd.truth.groupby("trait"):
        values = dict.fromkeys(["additive", "dominance", "haplotype"], 0)
        for row in herd.qtl[herd.qtl["trait"] == trait].itertuples():
            j = places.get_loc(row.marker)
            column = {
                "additive": counts[:, j],
                "dominance": (counts[:, j] == 1) - (1 - 2 * row.frequency) * counts[:, j],
                "haplotype": sum(copy[:, j : j + 2].prod(axis=1) for copy in (first, counts - first)),
            }[row.term]
            values[row.term] += row.effect * (column - column.mean())
        assert_allclose(truth["breeding_value"], values["additive"] + values["haplotype"], atol=1e-10)
        assert_allclose(truth["total"], sum(values.values()), atol=1e-10)


def test_heritabilities_and_correlations_are_those_asked_for():
    n, heritabilities = 6000, np.array([0.1, 0.5, 0.3])
    shares = {"heritability": heritabilities, "dominance": 0.1, "haplotype_share": 0.25, "sex_effect": 2}
    herd = gm.simulate(
        **SMALL | {"individuals": n}, **shares, genetic_correlation="0.6,-0.3,0", residual_correlation=0.4
    )
    breeding, total = (herd.truth[name].to_numpy().reshape(3, n) for name in ("breeding_value", "total"))
    assert_allclose(breeding.var(axis=1), heritabilities)
    assert_allclose((total - breeding).var(axis=1), 0.1)
    assert_allclose(np.corrcoef(breeding)[np.triu_indices(3, 1)], [0.6, -0.3, 0], atol=1e-10)
    fixed = 10 + 2 * (herd.phenotypes["sex"] == "M").to_numpy()
    residuals = herd.phenotypes[["trait1", "trait2", "trait3"]].to_numpy().T - fixed - total
    z = stats.norm.isf(0.001 / 12)
    assert_allclose(np.mean(residuals**2, axis=1), 0.9 - heritabilities, rtol=z * np.sqrt(2 / n))
    assert_allclose(np.arctanh(np.corrcoef(residuals)[np.triu_indices(3, 1)]), np.arctanh(0.4), atol=z / np.sqrt(n))


def test_presets_are_guos_scenarios_and_yield_to_options():
    found = [SimulateOptions.parse({"preset": f"guo-{k}", "markers": None}) for k in (1, 2, 3)]
    assert [(own.individuals, own.markers, *own.heritability) for own in found] == [
        (1000, 4000, 0.1),
        (1000, 10_000, 0.5),
        (2000, 40_000, 0.3),
    ]
    assert {(own.chromosomes, own.qtl, own.mutation_rate) for own in found} == {(5, 200, 1.25e-3)}
    assert gm.simulate(**SMALL, preset="guo-3").genotypes.shape == (120, 300)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"individuals": 10**8, "markers": 10**6}, "GB of memory"),
        ({"individuals": 5}, "too few for 4 generations"),
        ({"qtl": 301}, "too few for 301 QTL"),
        ({"qtl": 2, "traits": 3}, "vary too little"),
        ({"heritability": 0.8, "dominance": 0.3}, "more than 1"),
        ({"heritability": "0.1,0.2", "traits": 3}, "one for each trait: 3"),
        ({"heritability": 30}, "between 0 and 1"),
        ({"traits": 3, "genetic_correlation": -0.9}, "Bring them nearer to 0"),
        ({"genetic_correlation": 0.5}, "more than one trait"),
        ({"maf": 0.49}, "Lower --maf"),
        ({"morgans": 1e-7}, "no room"),
        ({"preset": "guo1"}, "Did you mean 'guo-1'"),
    ],
)
def test_what_cannot_be_simulated_is_refused(options, complaint):
    with pytest.raises(gm.InputError, match=complaint):
        gm.simulate(**SMALL | options)


def test_a_laboratory_batch_is_the_last_generation_with_errors(tmp_path):
    design = {"individuals": 200, "generations": 2, "chromosomes": 1, "markers": 1100, "history": 2, "quiet": True}
    whole, split = gm.simulate(**design), gm.simulate(**design, lab=True, to="bed", out=tmp_path / "herd")
    assert list(split.genotypes.ids) == list(split.phenotypes["id"]) == list(whole.genotypes.ids[:100])
    read = gm.read_genotypes(tmp_path / "herd/FinalReport.txt", map=tmp_path / "herd/SNP_Map.txt", quiet=True)
    assert list(read.ids) == list(split.candidates["id"]) == list(whole.genotypes.ids[100:])
    assert list(read.markers["position"]) == list(whole.genotypes.markers["position"])
    called = np.where(read.markers["allele"] == "G", read.dosages(), 2 - read.dosages())
    gaps, wrong = np.isnan(called), abs(called - whole.genotypes.dosages()[100:]) > 0
    assert np.sum(gaps.mean(axis=1) > 0.1) == 1
    assert wrong.sum() == pytest.approx(0.005 * np.sum(~gaps), abs=4 * 550**0.5)
    assert np.sum(split.herd_book["sire"] != whole.pedigree["sire"]) == 5
    assert split.herd_book["birth"][:100].max() < split.herd_book["birth"][100:].min()
