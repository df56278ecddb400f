import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import samples
import twins
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit.formats.archive import read_archive, write_archive
from genomerit.terms import kernel_candidates

MODEL = {"trait": "y", "factor": "sex", "covariate": "age", "random": "pen", "fixed_marker": "snp5", "weight": "w"}
TERMS = {"terms": "additive,dominance,haplotype", "blocks": "4snp"}
VARIANCES = "additive=1,dominance=0.4,haplotype=0.6,pen=0.5,residual=1"


@pytest.fixture(scope="module")
def fitted(herd):
    return gm.fit(herd.genotypes, herd.records, variances=VARIANCES, **MODEL, **TERMS)


def assert_same_scores(predicted, expected):
    columns = expected.columns.drop("records")
    pd.testing.assert_frame_equal(predicted[columns], expected[columns], atol=1e-9)


def test_a_saved_model_gives_its_own_herd_the_same_scores(herd, fitted, tmp_path):
    fitted.save(tmp_path / "fit")
    predicted = gm.load(tmp_path / "fit").predict(herd.genotypes, phenotypes=herd.records)
    assert_same_scores(predicted.breeding_values, fitted.breeding_values)
    pd.testing.assert_frame_equal(predicted.forecasts, fitted.forecasts)


def test_the_best_candidates_are_shown(herd, fitted):
    (shown,) = fitted.predict(herd.genotypes, reliabilities=False).headlines()
    assert list(shown) == ["id", "trait", "breeding_value"]
    assert list(shown["id"]) == list(fitted.breeding_values.sort_values("breeding_value")["id"][:-11:-1])


def test_recorded_individuals_namesakes_and_strangers_mix_in_batches(herd, fitted, monkeypatch):
    """Every third keeps its ID, but every ninth has it with the genotypes of another."""
    monkeypatch.setattr(kernel_candidates, "_LEAST_BATCH", 1)
    monkeypatch.setattr(kernel_candidates, "_STRIP_BATCH", 1)
    size = herd.genotypes.shape[0]
    rows = np.random.default_rng(0).permutation(2 * size)
    ids = np.where((rows < size) & (rows % 3 == 0), herd.genotypes.ids[rows % size], rows.astype(str).astype(object))
    sources = (rows + (rows % 9 == 0)) % size
    mixed = gm.Genotypes.stack([herd.genotypes.take_individuals(own[None]) for own in sources])
    predicted = fitted.predict(replace(mixed, ids=ids)).breeding_values
    assert_same_scores(predicted, fitted.breeding_values.iloc[sources].assign(id=ids).reset_index(drop=True))


def test_new_candidates_are_coded_with_the_training_frequencies(herd):
    training, candidates = (
        herd.genotypes.take_individuals(np.arange(100)),
        herd.genotypes.take_individuals(np.arange(100, 150)),
    )
    result = gm.fit(training, herd.records, trait="y", variances="additive=2,residual=1").predict(candidates)
    W = twins.additive(herd.dosages, twins.frequencies(herd.dosages[:100]))
    K = W @ W.T / np.mean(np.sum(W[:100] ** 2, axis=1))
    model = twins.MixedModel(
        herd.records["y"].to_numpy()[:100], np.ones((100, 1)), [np.eye(100, 150)], [K], np.ones(100)
    )
    assert_allclose(
        result.breeding_values[["breeding_value", "reliability"]].T,
        np.array(model.blup([2, 1], [0]))[:, 100:],
        atol=1e-10,
    )


def test_reliabilities_are_those_of_a_joint_fit_for_every_term(herd):
    training, candidates = (herd.genotypes.take_individuals(rows) for rows in (np.arange(100), np.arange(100, 150)))
    fitted = gm.fit(
        training, herd.records, trait="y", variances="additive=1,dominance=0.4,haplotype=0.6,residual=1", **TERMS
    )
    result, q = fitted.predict(candidates), twins.frequencies(herd.dosages[:100])
    codes = np.select([herd.dosages == k for k in range(3)], [-2 * q**2, 2 * q * (1 - q), -2 * (1 - q) ** 2])
    columns, listed = [], fitted.haplotypes.groupby("block", sort=False)
    for block, (_, own) in zip(twins.runs(120, 4), listed, strict=True):
        known = ~np.isnan(herd.dosages[:, block]).any(axis=1)
        for spelt, frequency in own[["haplotype", "frequency"]].to_numpy()[1:]:
            copies = (herd.phased[:, block] == np.array([[letter == "G"] for letter in spelt])).all(axis=1).sum(axis=1)
            columns.append(known * (copies - 2 * frequency))
    features = [twins.additive(herd.dosages, q), codes, np.column_stack(columns)]
    kernels = [W @ W.T / np.mean(np.sum(W[:100] ** 2, axis=1)) for W in features]
    y = herd.records["y"].to_numpy()[:100]
    joint = twins.MixedModel(y, np.ones((100, 1)), [np.eye(100, 150)] * 3, kernels, np.ones(100))
    sums = {"additive": [0], "dominance": [1], "haplotype": [2], "total": [0, 1, 2], "breeding_value": [0, 2]}
    for name, terms in sums.items():
        found = result.breeding_values[[name, "reliability" if name == "breeding_value" else f"{name}_reliability"]]
        assert_allclose(found.T, np.array(joint.blup([1, 0.4, 0.6, 1], terms))[:, 100:], atol=1e-9)
    assert result.summary["counts"]["unseen_haplotypes"] > 0


def test_an_unseen_haplotype_counts_as_the_reference():
    phased = np.zeros((40, 2, 2))
    phased[:12, :, 0] = 1
    records = pd.DataFrame({"id": samples.genotypes(phased).ids, "y": phased[:, 0, 0] + np.sin(np.arange(40))})
    table = samples.marker_map(2, 1)
    fitted = gm.fit(samples.genotypes(phased, table), records, trait="y", terms="haplotype", blocks="2snp")
    result = fitted.predict(samples.genotypes(np.array([[[1, 1], [0, 1]], [[0, 1], [0, 1]]]), table))
    assert_allclose(result.breeding_values["total"], fitted.breeding_values["total"][0])
    assert result.summary["counts"]["unseen_haplotypes"] == 1


@pytest.mark.parametrize("strand", ["same", "other"])
def test_order_swaps_strand_and_extra_markers_change_no_score(herd, strand):
    rng, table = np.random.default_rng(0), samples.marker_map(120)
    table.loc[::10, "allele"] = "T"  # A/T: ambiguous
    fitted = gm.fit(samples.genotypes(herd.phased, table), herd.records, variances=VARIANCES, **MODEL, **TERMS)
    swap, order = rng.random(120) < 0.4, rng.permutation(121)
    table.loc[swap, ["allele", "other_allele"]] = table.loc[swap, ["other_allele", "allele"]].to_numpy()
    if strand == "other":
        table[["allele", "other_allele"]] = table[["allele", "other_allele"]].map({"A": "t", "G": "c", "T": "a"}.get)
    table.loc[120] = "extra", "9", 5, "C", "T"
    phased = np.concatenate([np.where(swap[:, None], 1 - herd.phased, herd.phased), herd.phased[:, :1]], axis=1)
    result = fitted.predict(samples.genotypes(phased[:, order], table.iloc[order]))
    assert_same_scores(result.breeding_values, fitted.breeding_values)
    counts = result.summary["counts"]
    assert (counts["markers_swapped"], counts["markers_ambiguous"]) == (swap.sum(), 12)
    assert counts["markers_flipped"] == (120 if strand == "other" else 0)


def test_unusable_markers_count_as_missing_and_are_named(herd):
    table = samples.marker_map(120)
    table.loc[7, "allele"] = "T"
    fitted = gm.fit(samples.genotypes(herd.dosages, table), herd.records, trait="y")
    table.loc[1, ["allele", "other_allele"]] = "C", "T"  # one marker on the other strand leaves snp7's strand unknown
    table.loc[2, "allele"], table.loc[3, "marker"] = "C", "renamed"
    result = fitted.predict(samples.genotypes(herd.dosages, table))
    assert sorted(name for own in result.summary["dropped"] for name in own["names"]) == ["snp2", "snp3", "snp7"]
    effects = fitted.markers["additive"].mask(fitted.markers.index.isin([2, 3, 7]), 0)
    assert_allclose(result.breeding_values["total"], twins.additive(herd.dosages) @ effects, atol=1e-10)


def test_a_candidate_with_too_few_calls_is_left_unscored(herd, fitted):
    phased = herd.phased[:3].copy()
    phased[1, ::2] = np.nan
    result = fitted.predict(samples.genotypes(phased), impute=False)
    assert result.breeding_values[["breeding_value", "reliability"]].isna().sum(axis=1).tolist() == [0, 2, 0]
    assert result.summary["dropped"][0]["names"] == ["cow1"]


def test_a_table_that_counts_the_other_allele_is_refused():
    herd = samples.herd(markers=400)
    fitted = gm.fit(herd.genotypes, herd.records, trait="y")
    names = herd.genotypes.markers["marker"]
    assert_same_scores(fitted.predict(samples.genotypes(herd.dosages, names)).breeding_values, fitted.breeding_values)
    with pytest.raises(gm.InputError, match="count the other allele"):
        fitted.predict(samples.genotypes(2 - herd.dosages, names))


def test_effects_can_be_shared_without_the_training_genotypes(herd, fitted, tmp_path):
    fitted.save(tmp_path)
    for path in tmp_path.iterdir():
        if path.name not in ("model.json", "model.npz"):
            path.unlink()
    assert not any(b"cow1" in path.read_bytes() for path in tmp_path.iterdir())
    scores = gm.predict(tmp_path, herd.genotypes).breeding_values
    assert_allclose(scores["total"], fitted.breeding_values["total"], atol=1e-10)
    assert scores["reliability"].isna().all()


def test_damaged_mixed_and_newer_models_are_refused(herd, fitted, tmp_path):
    for name in ("one", "other"):
        fitted.save(tmp_path / name)
    (tmp_path / "other/model.npz").replace(tmp_path / "one/model.npz")
    with pytest.raises(gm.InputError, match="not from the same fit"):
        gm.load(tmp_path / "one")
    np.savez(tmp_path / "one/model.npz", outline=np.array([{"pickled": True}]))
    with pytest.raises(gm.InputError, match="damaged"):
        gm.load(tmp_path / "one")
    (tmp_path / "one/model.json").write_text(json.dumps({"format_version": 99, "stamp": ""}))
    with pytest.raises(gm.InputError, match="Upgrade"):
        gm.load(tmp_path / "one")


class Bomb:
    def __reduce__(self):
        return open, ("exploded", "w")


@pytest.mark.parametrize("name", ["model.npz", "model.training.npz"])
def test_nothing_in_a_model_file_is_run(herd, fitted, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    fitted.save("fit")
    with np.load(f"fit/{name}") as arrays:
        np.savez("swapped.npz", **{**arrays, "array0": np.array([Bomb()])})
    for contents in ((tmp_path / "swapped.npz").read_bytes(), pickle.dumps(Bomb())):
        (tmp_path / "fit" / name).write_bytes(contents)
        with pytest.raises(gm.InputError, match=f"{name} is missing or damaged"):
            gm.predict("fit", herd.genotypes)
    assert not (tmp_path / "exploded").exists()


def spoilt(saved):
    """Copies of an archive, each with one entry gone, of another kind, or of another size."""
    for key, value in saved.items():
        yield {name: own for name, own in saved.items() if name != key}
        others = [None, "text", -1]
        if isinstance(value, dict):
            others += spoilt(value)
        elif isinstance(value, np.ndarray):
            others += [value[:-1], value[None], value.astype(np.float16 if value.dtype.kind == "b" else bool)]
            others += [value + 10**9, -1 - value] if value.dtype == np.int64 else []
        elif isinstance(value, list):
            others += [value[:-1], [[]] * len(value)]
        yield from ({**saved, key: other} for other in others)


@pytest.mark.parametrize("name", ["model.npz", "model.training.npz"])
def test_a_spoilt_model_gives_a_clear_error_or_the_same_scores(herd, fitted, tmp_path, name):
    fitted.save(tmp_path)
    candidates = herd.genotypes.take_individuals(np.arange(3))
    expected, refused = fitted.predict(candidates).breeding_values, 0
    for contents in spoilt(read_archive(tmp_path / name)):
        write_archive(contents, tmp_path / name)
        try:
            assert_same_scores(gm.predict(tmp_path, candidates, phenotypes=herd.records).breeding_values, expected)
        except gm.InputError:
            refused += 1
    assert refused > 50


@pytest.fixture(scope="module")
def wide():
    herd, table = samples.herd(markers=600), samples.marker_map(600)
    table.loc[::6, "allele"] = "T"  # A/T
    return herd, table, gm.fit(samples.genotypes(herd.dosages, table), herd.records, trait="y")


def test_frequencies_place_ambiguous_markers_that_alone_are_on_the_other_strand(wide):
    herd, table, fitted = wide
    dosages = np.where(table["allele"] == "T", 2 - herd.dosages, herd.dosages)
    assert_same_scores(fitted.predict(samples.genotypes(dosages, table)).breeding_values, fitted.breeding_values)
    dosages[:, ::12] = herd.dosages[:, ::12]
    dropped = fitted.predict(samples.genotypes(dosages, table), impute=False).summary["dropped"][0]
    assert (dropped["reason"], dropped["count"]) == ("A/T or C/G in a file of mixed strands", 100)


@pytest.mark.parametrize(("letters", "step"), [("", 5), ("-", 1)])
def test_alleles_without_names_cannot_hide_mirrored_markers(wide, letters, step):
    herd, table, fitted = wide
    table = table.assign(allele=letters, other_allele=letters)
    if letters:
        fitted = gm.fit(samples.genotypes(herd.dosages, table), herd.records, trait="y")
    assert_same_scores(fitted.predict(samples.genotypes(herd.dosages, table)).breeding_values, fitted.breeding_values)
    dosages = np.where(np.arange(600) % step == 0, 2 - herd.dosages, herd.dosages)
    with pytest.raises(gm.InputError, match="count the other allele"):
        fitted.predict(samples.genotypes(dosages, table))
