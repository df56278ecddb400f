"""A real scheduler and two worker processes on loopback, which the tests share."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from distributed import Client, Security
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import genomerit as gm
from genomerit import progress
from genomerit.compute import executor, packed
from genomerit.compute.cluster import local, parcels
from genomerit.compute.cluster.connect import connected
from genomerit.compute.cluster.dispatch import Dispatcher
from genomerit.compute.features.base import gram_product
from genomerit.compute.features.coded import CodedMatrix

CHAINS = {"trait": "y", "method": "bayes-cpi", "chains": 3, "max_iterations": 400, "quiet": True}


@contextmanager
def started(count):
    """Without certificates, as a user's cluster may be, so that its address is enough."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "_security", Security)
        with local.local_cluster(count, 1) as workers, Client(workers.address, set_as_default=False) as client:
            yield SimpleNamespace(workers=workers, client=client, address=workers.address)


@pytest.fixture(scope="module")
def shared():
    with started(2) as own:
        yield own


@pytest.fixture
def cluster(shared):
    """With any worker that an earlier test killed replaced."""
    shared.workers.tend()
    shared.client.wait_for_workers(2, timeout=120)
    return shared


@contextmanager
def working_on(cluster):
    with connected(cluster.client, 60) as dispatcher, executor.using_cluster(dispatcher):
        yield dispatcher.record


def kill_during(monkeypatch, cluster, stage, piece):
    """Kill whichever worker is handed that piece of the stage, before its result is fetched."""
    submit, handed, pids = Dispatcher._submit, [], cluster.client.run(os.getpid)

    def submit_and_kill(self, own_stage, worker, task, *given):
        future = submit(self, own_stage, worker, task, *given)
        if own_stage == stage and task is parcels.perform:
            handed.append(future.key)
            if handed.index(future.key) == piece:
                psutil.Process(pids[worker.address]).kill()
        return future

    monkeypatch.setattr(Dispatcher, "_submit", submit_and_kill)


def assert_same_tables(ours, theirs, **tolerance):
    assert ours.tables.keys() == theirs.tables.keys()
    for name, table in theirs.tables.items():
        assert_frame_equal(ours.tables[name], table, **(tolerance or {"check_exact": True}))
    for name in ("warnings", "dropped", "counts"):
        assert ours.summary[name] == theirs.summary[name]


def test_matrices_are_the_local_ones_and_the_summary_counts_the_bytes(cluster, herd, command, tmp_path):
    terms = ["additive", "dominance", "haplotype", "epistasis-aa"]
    gm.convert(herd.genotypes, out="herd.vcf")
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": cluster.address}))
    options = "--terms", ",".join(terms), "--blocks", "4snp", "--cluster", "scheduler.json", "--out", "built"
    assert command("relationship", "herd.vcf", *options)[0] == 0
    here = gm.relationship("herd.vcf", terms, blocks="4snp")
    for term in terms:
        assert_allclose(np.load(f"built/{term}.npy"), here[term], rtol=0, atol=1e-13)
    record = json.loads((tmp_path / "built/summary.json").read_text())["cluster"]
    stage, triangles = record["stages"]["relationships"], 3 * 8 * 150**2 / 2
    assert (record["workers"], stage["pieces"]) == (2, 3 * 12)
    assert triangles < stage["bytes_received"] < 1.3 * triangles
    assert min(stage["bytes_sent"], stage["seconds"], stage["worker_seconds"]) > 0


def test_chains_are_the_local_ones_even_if_a_worker_is_killed(cluster, herd, monkeypatch):
    here = gm.fit(herd.genotypes, herd.records, **CHAINS)
    kill_during(monkeypatch, cluster, "sampling", 4)
    there = gm.fit(herd.genotypes, herd.records, **CHAINS, cluster=cluster.address)
    assert_same_tables(there, here)
    assert there.summary["traits"] == here.summary["traits"]
    assert there.summary["cluster"]["repeated_pieces"] > 0


@pytest.fixture(scope="module")
def records(herd):
    """A second trait, with a gap of its own."""
    other = herd.records["y"] + np.random.default_rng(1).normal(size=len(herd.records))
    return herd.records.assign(z=other.mask(other.index == 3))


@pytest.mark.parametrize(
    ("options", "stage"),
    [
        ({"terms": "additive,epistasis-aa", "max_iterations": 1}, "variances"),
        ({"solver": "iterative", "variances": "additive=1,residual=1"}, "products"),
        ({"method": "bayes-cpi", "chains": 1, "max_iterations": 100}, "sampling"),
    ],
)
def test_several_traits(cluster, herd, records, options, stage):
    options = {"trait": "y,z", "factor": "sex", "quiet": True, **options}
    here, there = (gm.fit(herd.genotypes, records, **options, cluster=own) for own in (None, cluster.client))
    assert_same_tables(there, here, rtol=1e-8)
    assert there.summary["cluster"]["stages"][stage]["pieces"] >= 2
    assert bool(there.summary["warnings"]) == ("max_iterations" in options)


def test_folds_of_several_models_and_traits_even_if_a_worker_is_killed(cluster, herd, records, monkeypatch, tmp_path):
    options = CHAINS | {"trait": "y,z", "method": ["gblup", "bayes-cpi"], "max_iterations": 40, "report": False}
    options |= {"terms": [["additive"], ["additive", "dominance"]], "folds": 2, "repeats": 1}
    here = gm.validate(herd.genotypes, records, **options)
    kill_during(monkeypatch, cluster, "folds", 5)
    there = gm.validate(herd.genotypes, records, **options, cluster=cluster.client, out=tmp_path / "out")
    assert_same_tables(there, here, rtol=1e-8)
    stages = there.summary["cluster"]["stages"]
    assert stages["folds"]["pieces"] == 8 * 3 - 2
    assert 12 < stages["relationships"]["pieces"] <= 2 * 12  # the second matrix has fewer while a worker is missing
    assert there.summary["cluster"]["repeated_pieces"] > 0
    assert [own.name for own in tmp_path.iterdir()] == ["out"]


def test_shards_stay_on_their_workers_and_are_sent_again_when_one_is_killed(cluster, monkeypatch):
    monkeypatch.setattr(packed, "_WORDS_A_PIECE", 16)
    rng = np.random.default_rng(0)
    codes, values = rng.integers(0, 4, (1200, 8000), np.uint8), rng.normal(size=(1200, 4))
    features, vectors = CodedMatrix(packed.Packed.from_codes(codes), values), rng.normal(size=(8000, 2)).astype("f")
    here, size = gram_product(features, vectors), codes.size / 4
    kill_during(monkeypatch, cluster, "products", 6)
    with working_on(cluster) as record:
        sent = []
        for _ in range(5):
            assert_allclose(gram_product(features, vectors), here, rtol=1e-13)
            sent.append(record["stages"]["products"]["bytes_sent"])
    assert size < sent[0] < 1.15 * size
    assert sent[2] - sent[0] < 4.1 * vectors.nbytes
    assert sent[3] - sent[2] > 0.3 * size
    assert record["repeated_pieces"] == 1


def test_what_workers_report_reaches_the_journal_in_order(cluster):
    def work(k):
        progress.warn(f"warning {k}")
        progress.drop("records", "a reason", [f"cow{k}"], "milk")
        progress.count("things", k)
        if k == 4:
            raise gm.InputError("The fifth is wrong.")
        return os.getpid()

    with progress.journal(quiet=True) as journal, working_on(cluster):
        assert set(executor.spread("test", work, range(4))) == {own.pid for own in cluster.workers.processes}
        with pytest.raises(gm.InputError, match="The fifth is wrong"):
            list(executor.spread("test", work, [4]))
    assert journal.warnings == [f"warning {k}" for k in range(4)]
    assert [(own["names"], own["trait"]) for own in journal.dropped] == [([f"cow{k}"], "milk") for k in range(4)]
    assert journal.counts == {"things": 6}


def test_an_error_does_not_wait_for_other_pieces_and_nothing_is_left_on_the_workers(cluster, tmp_path):
    def work(k):
        if k == 0:
            raise gm.InputError(str(kept.sum()))
        while not (tmp_path / "finish").exists():
            time.sleep(0.01)

    kept = np.ones(1 << 18)
    with working_on(cluster), pytest.raises(gm.InputError, match="262144"):
        executor.keep(kept)
        list(executor.spread("test", work, [0, 1]))
    (tmp_path / "finish").touch()
    deadline = time.monotonic() + 30
    while any(cluster.client.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_workers_with_another_version_are_refused(cluster, herd):
    def pretend(version):
        sys.modules["genomerit.version"].__version__ = version

    one = [next(iter(cluster.client.nthreads()))]
    cluster.client.run(pretend, "0.0.1", workers=one)
    try:
        with pytest.raises(gm.InputError, match=f"worker at {one[0]} has genomerit 0.0.1"):
            gm.relationship(herd.genotypes, cluster=cluster.client)
    finally:
        cluster.client.run(pretend, gm.__version__, workers=one)


def test_clusters_that_cannot_work_are_refused(herd, tmp_path):
    def refusal(place):
        with pytest.raises(gm.InputError) as caught:
            gm.relationship(herd.genotypes, cluster=place, cluster_wait=0.5)
        return str(caught.value)

    with started(0) as empty:
        assert "no workers for 0.5 seconds" in refusal(empty.client)
    assert "closed" in refusal(empty.client)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        assert "No Dask scheduler answers" in refusal(f"127.0.0.1:{reserved.getsockname()[1]}")
    assert "not a Dask scheduler's file" in refusal(tmp_path / "scheduler.json")
    assert "memory" in refusal("local:10000000")
    for place in ("local", "local:0", "local:two", "node1", ":8786", 4):
        assert "Give local:N" in refusal(place)


SCRIPT = """
import json, sys
import numpy as np, psutil
import genomerit as gm
from genomerit.compute.features import tiles

genotypes = gm.Genotypes.from_array(np.random.default_rng(0).integers(0, 3, (40, 50)))
here, seen, paste = np.asarray(gm.relationship(genotypes)), {}, tiles.Tiling.paste
seen["imported"] = "dask" in sys.modules
sys.modules["distributed"] = None
try:
    gm.relationship(genotypes, cluster="local:1")
except gm.InputError as error:
    seen["without"] = str(error)
del sys.modules["distributed"]

def look_and_kill(self, tile, *given):
    if tile == 1:
        (worker,) = psutil.Process().children()
        sockets = [own for process in (psutil.Process(), worker) for own in process.net_connections()]
        seen["listening"] = [own.laddr.ip for own in sockets if own.status == "LISTEN"]
        worker.kill()
    paste(self, tile, *given)

tiles.Tiling.paste = look_and_kill
there = gm.relationship(genotypes, cluster="local:1")
seen |= {"gap": abs(np.asarray(there) - here).max(), "left": len(psutil.Process().children())}
print(json.dumps(seen | {"warnings": there.summary["warnings"]}))
"""


def test_a_script_without_a_guard_gets_a_quiet_cluster_on_loopback_that_replaces_its_only_worker(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    seen = json.loads(done.stdout)
    assert 'pip install ".[cluster]"' in seen.pop("without")
    assert seen.pop("gap") < 1e-13
    assert seen == {"imported": False, "listening": ["127.0.0.1"] * 2, "left": 0, "warnings": []}
    assert [own.name for own in tmp_path.iterdir()] == ["script.py"]
