"""Which solver each verb gets, and how much memory it may count on."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest
import samples
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import genomerit as gm
from genomerit.compute import resources
from genomerit.tasks.options.solving import size_in_bytes
from genomerit.tasks.solving import plan, solvers
from genomerit.terms.term import GenomicTerm


@pytest.fixture(scope="module")
def herd():
    return samples.herd(90, 60)


def fit(herd, **options):
    return gm.fit(herd.genotypes, herd.records, trait="y", **options)


def chosen(result):
    return [own["solver"] for own in result.summary["plan"]]


def test_small_work_is_dense_and_the_plan_is_said_once(herd, caplog):
    with caplog.at_level(logging.INFO, "genomerit"):
        assert chosen(fit(herd)) == ["dense"]
    assert sum(own.startswith("Plan:") and "dense" in own and "GB" in own for own in caplog.messages) == 1


def test_matrices_that_do_not_fit_give_way_to_the_iterative_solver(herd, monkeypatch):
    monkeypatch.setattr(solvers.routes, "memory_needed", lambda *_: 2e9)
    assert chosen(fit(herd, memory="1GB")) == ["markers"]
    monkeypatch.setattr(solvers.markers, "memory_needed", lambda *_: 2e9)
    assert chosen(fit(herd, memory="1GB")) == ["iterative"]
    with pytest.raises(gm.InputError, match=r"needs 2.00 GB.*within --memory.*--solver iterative"):
        fit(herd, memory="1GB", solver="dense")
    with pytest.raises(gm.InputError, match=r"needs 2.00 GB"):
        fit(herd, memory="1GB", terms="gaussian")


def test_slow_dense_work_gives_way_unless_its_matrices_are_wanted(herd, monkeypatch, tmp_path):
    monkeypatch.setattr(solvers.Dense, "seconds", 2 * plan._PATIENCE)
    monkeypatch.setattr(solvers.Markers, "seconds", 1.5 * plan._PATIENCE)
    assert chosen(fit(herd)) == ["iterative"]
    assert chosen(fit(herd, relationships=tmp_path / "kept")) == ["dense"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"solver": "iterative", "terms": "additive,epistasis-aa"}, "'epistasis-aa' exists only as a dense matrix"),
        ({"solver": "sparse"}, "one pedigree or single-step term"),
        ({"solver": "iterative", "method": "bayes-a"}, "--solver is for --method gblup"),
        ({"solver": "itertive"}, "iterative"),
        ({"memory": "8"}, "such as 8GB"),
        ({"memory": "1MB", "terms": "additive,dominance,haplotype", "blocks": "4snp"}, "GB of memory"),
    ],
)
def test_refusals(herd, options, said):
    with pytest.raises(gm.InputError, match=said):
        fit(herd, **options)


def test_predict_and_validate_take_the_same_plan(herd, monkeypatch):
    model, calves = fit(herd), samples.genotypes(samples.alleles(90, 60, 0.01)[:20], ids=[*map(str, range(20))])

    def results(solver):
        validation = gm.validate(herd.genotypes, herd.records, trait="y", folds=2, repeats=1, solver=solver)
        return model.predict(calves, solver=solver), validation

    dense = results("dense")
    monkeypatch.setattr(GenomicTerm, "dense", lambda _: pytest.fail("A matrix was built."))
    found = results("iterative")
    assert [chosen(own) for own in found] == [["iterative"]] * 2
    assert_frame_equal(found[0].breeding_values, dense[0].breeding_values, atol=1e-3)
    assert_frame_equal(found[1].accuracy, dense[1].accuracy, atol=5e-3)


@pytest.mark.parametrize(("text", "size"), [("8GB", 8e9), ("1.5 gib", 1.5 * 2**30), ("500M", 5e8), (2e9, 2e9)])
def test_sizes(text, size):
    assert size_in_bytes(text) == size


@pytest.mark.parametrize(
    ("membership", "files", "job"),
    [
        ("0::/a/b", {"a/memory.max": "2097152000", "a/b/memory.max": "max", "a/cpu.max": "50000 100000"}, {}),
        (
            "4:memory:/a\n2:cpu,cpuacct:/hidden\n0::/",
            {"memory/a/memory.limit_in_bytes": "2097152000", "cpu/cpu.cfs_quota_us": "9", "cpu/cpu.cfs_period_us": "9"},
            {},
        ),
        ("", {}, {"MEM_PER_NODE": "2000", "CPUS_PER_TASK": "1"}),
        ("", {}, {"MEM_PER_CPU": "500", "CPUS_ON_NODE": "4", "CPUS_PER_TASK": "1"}),
    ],
    ids=["v2", "v1", "slurm-node", "slurm-cpu"],
)
def test_limits_of_containers_and_jobs(membership, files, job, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources.os, "environ", {f"SLURM_{name}": value for name, value in job.items()})
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: SimpleNamespace(available=10**12))
    monkeypatch.setattr(resources.psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=1000, vms=1000))
    assert (resources.spare_memory(), resources.usable_cores()) == (2097152000 - 1000, 1)


def test_many_traits_share_a_decomposition_for_their_candidates(herd, monkeypatch):
    rng = np.random.default_rng(0)
    traits = {f"y{k}": herd.records["y"] + rng.normal(size=90) for k in range(12)}
    records = herd.records.assign(**traits)[:50]
    records.loc[3, "y1"] = np.nan
    model = gm.fit(herd.genotypes, records, trait=list(traits))
    monkeypatch.setattr(solvers.routes.CholeskyBackend, "of", lambda *_: pytest.fail("V was factored."))
    found = model.predict(herd.genotypes).breeding_values
    assert_allclose(found["reliability"], model.breeding_values["reliability"], atol=1e-8)
