"""Timing whole commands, the BLAS yardsticks, and the table of ratios."""

import json
import math
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.linalg import blas, lapack
from threadpoolctl import threadpool_info

from genomerit.compute.resources import usable_cores

WORK = Path(os.environ.get("GENOMERIT_BENCHMARK_WORK", Path(__file__).parent / "work"))

# A child's peak memory starts from its parent's, so commands are launched from a small process.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=sys.stderr).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_maxrss, status, used.ru_utime + used.ru_stime)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float
    output: str
    summary: dict | None = None
    cpu_seconds: float = 0.0


def timed(*command, statuses=(0,), cwd=None) -> Timing:
    """Wall time and peak resident memory of a command."""
    done = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *map(str, command)], capture_output=True, text=True, check=False, cwd=cwd
    )
    if done.returncode or int(done.stdout.split()[2]) not in statuses:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    seconds, peak, _, cpu = done.stdout.split()
    gigabytes = int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Timing(float(seconds), gigabytes, done.stderr, cpu_seconds=float(cpu))


def genomerit(*arguments, statuses=(0,)) -> Timing:
    """A whole command, with a scratch --out."""
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        out = Path(scratch, "out")
        timing = timed(sys.executable, "-m", "genomerit", *arguments, "--out", out, "--quiet", statuses=statuses)
        return replace(timing, summary=json.loads((out / "summary.json").read_text()))


def peer(name: str) -> str | None:
    if (found := shutil.which(name)) is None:
        print(f"{name} is not on PATH, so it is left out.")
    return found


def r_script(code: str, threads: int | None = None) -> Timing:
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        return timed(*r_command(code, Path(scratch), threads), cwd=scratch)


def r_command(code: str, folder: Path, threads: int | None = None) -> tuple:
    """To be run in that folder."""
    (folder / "script.R").write_text(code)
    return "env", f"OPENBLAS_NUM_THREADS={threads or usable_cores()}", "Rscript", "script.R"


def race(ours: float, name: str, commands: list[tuple], cwd, limit: float = math.inf) -> None:
    """A row for a peer's commands, which are stopped once they have taken `limit` seconds in all."""
    start = time.perf_counter()
    try:
        for command in commands:
            left = None if limit == math.inf else start + limit - time.perf_counter()
            subprocess.run(list(map(str, command)), capture_output=True, check=True, cwd=cwd, timeout=left)
    except subprocess.TimeoutExpired:
        row("", "", f"{name} stopped at {limit:.0f} s: over {limit / ours:.1f} times as fast")
    except subprocess.CalledProcessError as error:
        row("", "", f"{name} failed: {error.stderr.decode(errors='replace').strip()[-200:]}")
    else:
        theirs = time.perf_counter() - start
        row("", "", f"{name} {theirs:.2f} s: {theirs / ours:.1f} times as fast")


def seconds_of(job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def syrk_seconds(individuals: int, markers: int) -> float:
    """S: one float64 syrk."""
    a = np.full((individuals, markers), 0.5, order="F")
    c = np.full((individuals, individuals), 0.0, order="F")
    return seconds_of(lambda: blas.dsyrk(1, a, c=c, overwrite_c=1))


def inversion_seconds(size: int) -> float:
    """I: one float64 Cholesky inversion, the faster of two."""

    def once() -> float:
        a = np.full((size, size), 0.5, order="F")
        a.flat[:: size + 1] = 2
        return seconds_of(lambda: lapack.dpotri(lapack.dpotrf(a, overwrite_a=1, clean=0)[0], overwrite_c=1))

    return min(once(), once())


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    model = next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine()
    )
    kernels = {library.get("architecture") for library in threadpool_info() if library["user_api"] == "blas"}
    return f"{model}, {usable_cores()} cores, BLAS kernel {', '.join(map(str, kernels))}"


def row(label: str, ours: str, against: str = "") -> None:
    print(f"{label:<46}{ours:>12}   {against}", flush=True)


def beside(label: str, ours: float, name: str, theirs: float) -> None:
    row(label, f"{ours:.2f} s", f"{name} {theirs:.2f} s: {theirs / ours:.1f} times as fast")
