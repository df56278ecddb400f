"""Options for the plan: which solver does the work, where, and within how much memory."""

import numbers
import re
from typing import Any

from genomerit.tasks.options.base import Options, one_of, option

SOLVERS = ("auto", "dense", "markers", "iterative", "sparse")


def size_in_bytes(value: Any) -> int:
    """From text such as 8GB, 500M or 1.5GiB, or from a number of bytes."""
    if isinstance(value, numbers.Real):
        size = float(value)
    elif match := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([KMGT])(I?)B?", str(value).strip().upper()):
        size = float(match[1]) * (1024 if match[3] else 1000) ** (1 + "KMGT".index(match[2]))
    else:
        raise ValueError("Give a size with its unit, such as 8GB or 500MB.")
    if not 1e6 <= size < 1e20:
        raise ValueError("Give a size of at least 1MB, such as 8GB.")
    return int(size)


class DeviceOptions(Options):
    device: str = option(
        "cpu", one_of("cpu", "gpu"), "NAME", "cpu, or gpu for dense work through CuPy, untested on real hardware."
    )


class SolverOptions(DeviceOptions):
    solver: str = option(
        "auto", one_of(*SOLVERS), "NAME", "GBLUP's solver: auto, dense, markers, iterative or (for pedigrees) sparse."
    )
    memory: int | None = option(
        None, size_in_bytes, "SIZE", "The memory to plan within, such as 8GB. Default: what this process may use."
    )


class ReliabilityOptions(Options):
    reliabilities: bool = option(True, bool, "", "Compute reliabilities. Without them the columns are empty.")
