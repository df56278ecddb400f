"""python -m benchmarks WORKLOAD: time genomerit and its peers in one run, and print the ratios."""

import argparse
import importlib
import os
import pkgutil
import sys
from pathlib import Path

# Libraries read these as they load. A machine that pins OpenBLAS to an old kernel would flatter every ratio.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)
if "--avx2" in sys.argv:
    os.environ |= {"OPENBLAS_CORETYPE": "Haswell", "NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}

WORKLOADS = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "workloads")])]


def main() -> None:
    from benchmarks.harness import hardware

    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, allow_abbrev=False)
    parser.add_argument("--avx2", action="store_true", help="hold our kernels and everyone's OpenBLAS to AVX2")
    commands = parser.add_subparsers(required=True, metavar="WORKLOAD")
    for name in WORKLOADS:
        module = importlib.import_module(f"benchmarks.workloads.{name}")
        command = commands.add_parser(name.replace("_", "-"), help=module.__doc__.splitlines()[0])
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args()
    print(hardware(), flush=True)
    arguments.run(arguments)


main()
