"""Options for running on several machines."""

import os
import re
from typing import Any

from genomerit.tasks.options.base import Options, between, option, path

_LOCAL = re.compile(r"local:[1-9][0-9]*")
_ADDRESS = re.compile(r"(?!local:)((tcp|tls|ws|wss|ucx)://)?([\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>[0-9]{1,5})")


def cluster_place(value: Any) -> Any:
    """Text for local:N or an address, a path for a scheduler's file, and Dask's own objects as they are."""
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value.endswith(".json")):
        return path(value)
    if hasattr(value, "scheduler_info") or _LOCAL.fullmatch(str(value)):
        return value
    if isinstance(value, str) and (address := _ADDRESS.fullmatch(value)) and 0 < int(address["port"]) < 1 << 16:
        return value
    raise ValueError(
        "Give local:N for N workers here, a Dask scheduler's address such as tcp://node1:8786, its .json file, "
        "or from Python a Client."
    )


def part_of(value: Any) -> tuple[int, int]:
    """From text such as '3/16', or from a pair."""
    text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if not (match := re.fullmatch(r"([0-9]+)/([0-9]+)", text)) or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError("Give I/N, as in 3/16, where I runs from 1 to N.")
    return int(match[1]), int(match[2])


class ClusterOptions(Options):
    cluster: Any = option(
        None, cluster_place, "local:N|ADDRESS", "Work on N local processes, or at a Dask scheduler's address or file."
    )
    cluster_wait: float = option(
        20, between(0, ends=False), "SECONDS", "How long to wait while the cluster has no workers."
    )
