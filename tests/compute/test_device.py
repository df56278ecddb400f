"""The dense path on a device gives the processor's answers. The strict namespace allows only the array API."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import array_api_strict as strict
import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import genomerit as gm
from genomerit.compute.device import gpu
from genomerit.compute.device.base import Device
from genomerit.compute.features import lookup
from genomerit.compute.linear import covariance


def to_numpy(array):
    return np.from_dlpack(array.to_device(strict.Device("CPU_DEVICE"))).copy()


STRICT = Device(strict, strict.Device("device1"), to_numpy, lambda: 10**9, block=48)


@pytest.fixture(params=["strict", "gpu"])
def device(request):
    try:
        return STRICT if request.param == "strict" else replace(gpu.open_gpu(), block=STRICT.block)
    except gm.InputError as error:
        if "self-check" in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture
def on_both(device, monkeypatch):
    """A verb's results on the processor, and on the device with the processor's dense path taken away."""

    def run(verb, *inputs, **options):
        expected = verb(*inputs, **options)
        with monkeypatch.context() as patch:
            patch.setattr(gpu, "open_gpu", lambda: device)
            patch.delattr(covariance.InPlace, "factor")
            patch.delattr(lookup, "add_code_gram")
            return expected, verb(*inputs, **options, device="gpu")

    return run


@pytest.fixture(scope="module")
def herd():
    herd, rng = samples.herd(110, 70), np.random.default_rng(0)
    again = herd.records.sample(160, replace=True, random_state=0)
    records = pd.concat([herd.records, again.assign(y=again["y"] + rng.normal(size=160))], ignore_index=True)
    genetic, own = np.nan_to_num(herd.dosages) @ rng.normal(size=70) / 3, rng.normal(size=110)
    second = records["id"].map(dict(zip(herd.genotypes.ids, genetic + own, strict=True))) + records["y"] / 2
    second = (second + rng.normal(size=len(records))).mask(rng.random(len(records)) < 0.2)
    return replace(herd, records=records.assign(z=second, site=rng.choice(["dry", "wet"], len(records))))


def assert_same_tables(expected, found):
    assert expected.tables.keys() == found.tables.keys()
    for name, table in expected.tables.items():
        assert_frame_equal(found.tables[name], table, rtol=1e-6, atol=1e-6, obj=name)


@pytest.mark.parametrize(
    "model",
    [
        {"trait": "y", "terms": "additive,dominance", "factor": "sex", "random": "pen", "weight": "w"},
        {"trait": "y,z", "joint": True, "covariate": "age"},
        {"trait": "y", "environment": "site"},
    ],
    ids=["repeated", "joint", "environments"],
)
def test_fits(herd, on_both, model):
    assert_same_tables(*on_both(gm.fit, herd.genotypes, herd.records, **model))


def test_a_pedigree_is_cut_down_to_its_records(herd, on_both):
    ids = herd.genotypes.ids
    pedigree = pd.DataFrame({"id": ids[20:], "sire": ids[np.arange(90) % 7], "dam": ids[7 + np.arange(90) % 13]})
    records = herd.records[herd.records["id"].isin(ids[10:])]
    assert_same_tables(*on_both(gm.fit, None, records, trait="y", terms="pedigree", pedigree=pedigree, solver="dense"))


def test_folds_and_candidates(herd, on_both):
    assert_same_tables(*on_both(gm.validate, herd.genotypes, herd.records, trait="y", folds=2, repeats=1))
    candidates = samples.genotypes(samples.alleles(9, 70, seed=1), ids=list("abcdefghi"))
    assert_same_tables(*on_both(gm.predict, gm.fit(herd.genotypes, herd.records, trait="y"), candidates))


def test_relationships(herd, on_both):
    expected, found = on_both(gm.relationship, herd.genotypes, "additive,dominance")
    for term in ("additive", "dominance"):
        assert_allclose(found[term], expected[term], atol=1e-12)


def test_the_self_check_passes_a_sound_device(device):
    gpu.self_check(device)


def with_cholesky(cholesky):
    linalg = SimpleNamespace(**vars(strict.linalg) | {"cholesky": cholesky})
    return replace(STRICT, xp=SimpleNamespace(**vars(strict) | {"linalg": linalg}))


def test_a_factor_that_is_wrong_in_silence_is_not_believed():
    def cholesky(matrix):
        try:
            return strict.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return strict.abs(strict.tril(matrix))

    gpu.self_check(with_cholesky(cholesky))


def test_the_self_check_refuses_wrong_answers_and_failures():
    with pytest.raises(gm.InputError, match="differs from the processor in relationships"):
        gpu.self_check(replace(STRICT, fetch=lambda array: to_numpy(array) * (1 + 1e-7)))
    with pytest.raises(gm.InputError, match=r"failed its self-check \(.*not callable"):
        gpu.self_check(with_cholesky(None))


def test_without_cupy_the_install_line_comes_before_any_work(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    status, message = command("fit", "absent.bed", "absent.csv", "--trait", "y", "--device", "gpu", "--out", "out")
    assert status
    assert 'pip install ".[gpu]"' in message


def test_work_too_large_for_the_device_is_refused_first(herd, monkeypatch):
    monkeypatch.setattr(gpu, "open_gpu", lambda: replace(STRICT, xp=None, spare_memory=lambda: 200_000))
    with pytest.raises(gm.InputError, match=r"GBLUP .* of the GPU's memory"):
        gm.fit(herd.genotypes, herd.records, trait="y", device="gpu")
    with pytest.raises(gm.InputError, match=r"Relating .* of the GPU's memory"):
        gm.relationship(herd.genotypes, device="gpu")


@pytest.mark.parametrize(
    ("verb", "options", "named"),
    [
        ("fit", {"method": "bayes-a"}, "--method bayes-a"),
        ("validate", {"method": ["gblup", "bayes-ridge"]}, "--method bayes-ridge"),
        ("fit", {"solver": "iterative"}, "--solver iterative"),
        ("fit", {"cluster": "local:2"}, "--cluster"),
    ],
)
def test_what_does_not_run_on_a_device_is_refused_by_name(herd, verb, options, named):
    with pytest.raises(gm.InputError, match=f"--device gpu is not supported with {named}"):
        getattr(gm, verb)(herd.genotypes, herd.records, trait="y", device="gpu", **options)
