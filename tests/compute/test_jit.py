import subprocess
import sys

SCRIPT = """
import logging, sys
from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.jit import kernel

@kernel
def double(x):
    return 2 * x

logging.basicConfig(level=logging.INFO)
with progress.journal(quiet=False), executor.using_threads(2):
    print(executor.run(double, [1, 2.5]), "numba.np.linalg" in sys.modules)
"""


def test_a_first_run_says_once_that_it_compiles_and_the_next_does_not_load_the_compiler(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    first, second = (subprocess.run([sys.executable, script], capture_output=True, text=True, check=True) for _ in "12")
    assert (first.stdout, first.stderr.count("Compiling")) == ("[2, 5.0] True\n", 1)
    assert (second.stdout, second.stderr) == ("[2, 5.0] False\n", "")
