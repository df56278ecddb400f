import inspect
import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest
from numba.extending import is_jitted

import genomerit
from genomerit import progress
from genomerit.compute.compiling import jit

SCRIPT = """
import logging, sys
import numba, numpy as np
from numba.core.runtime import rtsys
from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.compiling import jit

@jit.kernel
def double(x):
    return 2 * x

@numba.njit
def allocate(count):
    return np.empty(count)

allocate._cache = jit._Cache(allocate.py_func)
logging.basicConfig(level=logging.INFO)
with progress.journal(quiet=False), executor.using_threads(2):
    print(executor.run(double, [1, 2.5]), "numba.np.linalg" in sys.modules, rtsys._init, len(allocate(3)))
"""


def test_a_first_run_says_once_that_it_compiles_and_the_next_does_not_load_the_compiler(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    first, second = (subprocess.run([sys.executable, script], capture_output=True, text=True, check=True) for _ in "12")
    assert (first.stdout, first.stderr.count("Compiling")) == ("[2, 5.0] True True 3\n", 1)
    assert (second.stdout, second.stderr) == ("[2, 5.0] False False 3\n", "")


@pytest.fixture
def shifted(tmp_path, monkeypatch):
    """Imports, as a new process would, a kernel that adds a constant from another file. Returns its answer to 1."""
    (path := tmp_path / "kernels.py").write_text("def shifted(x):\n    return x + STEP\n")
    monkeypatch.setattr(jit, "_fingerprint", jit._fingerprint.__wrapped__)

    def run(step):
        exec(compile(path.read_text(), path, "exec"), names := {"STEP": step, "__name__": "builtins"})
        return jit.kernel(names["shifted"])(1)

    return run


def test_an_upgrade_never_runs_the_old_machine_code(shifted, monkeypatch):
    assert (shifted(1), shifted(2)) == (2, 2)  # the second comes from the disk
    monkeypatch.setattr(jit, "__version__", "next")
    assert shifted(3) == 4
    monkeypatch.setattr(jit, "_SHARED", ("arrays.py",))
    assert shifted(4) == 5


def test_kernels_run_where_nothing_can_be_written(shifted, monkeypatch, caplog):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    with caplog.at_level("INFO", "genomerit"), progress.journal(quiet=False):
        assert (shifted(1), shifted(2)) == (2, 3)
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1


def test_kernels_call_only_code_whose_change_recompiles_them():
    optional = ("genomerit.sklearn", "genomerit.compute.cluster", "genomerit.compute.device", "genomerit.report")
    names = [own.name for own in pkgutil.walk_packages(genomerit.__path__, "genomerit.")]
    strays = set()
    for module in (import_module(name) for name in names if not name.startswith(optional)):
        for caller in (own.py_func for own in vars(module).values() if is_jitted(own)):
            used = [caller.__globals__.get(name) for name in caller.__code__.co_names]
            homes = {own.__module__ for own in used if is_jitted(own) or type(own).__name__ == "_Intrinsic"}
            homes |= {own.__name__ for own in used if inspect.ismodule(own)}
            strays |= {(caller.__module__, own) for own in homes - {caller.__module__} if own.startswith("genomerit")}
    shared = {f"genomerit.compute.compiling.{own.removesuffix('.py')}" for own in jit._SHARED}
    assert "genomerit.compute.compiling.simd" in {home for _, home in strays}
    assert not {own for own in strays if own[1] not in shared}
