"""From what the user named to a cluster that is known to work."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from distributed import Client

from genomerit.compute import executor
from genomerit.compute.cluster.dispatch import Dispatcher
from genomerit.compute.cluster.link import POLL_SECONDS, Link, WorkerFailedError
from genomerit.compute.cluster.local import local_cluster
from genomerit.compute.resources import require_memory
from genomerit.errors import InputError

_CONNECT_SECONDS = 10.0
_WORKER_BYTES = 250e6


@contextmanager
def connected(place: Any, patience: float) -> Iterator[Dispatcher]:
    """`place` is local:N, a scheduler's address or file, or a Dask client or cluster, which is left running."""
    with ExitStack() as stack:
        if isinstance(place, str) and place.startswith("local:"):
            dispatcher = stack.enter_context(_started(int(place.removeprefix("local:")), patience))
        else:
            link = Link(place if isinstance(place, Client) else stack.enter_context(_client(place, patience)))
            if link.client.asynchronous or link.client.status != "running":
                raise InputError("The Dask client is closed or asynchronous. Give an open, ordinary Client.")
            try:
                link.check_version(None)
            except WorkerFailedError as error:
                raise InputError(f"The cluster's scheduler did not say which genomerit it has. {error}") from None
            dispatcher = Dispatcher(link, patience)
        stack.callback(dispatcher.close)
        dispatcher.check_workers()
        yield dispatcher


@contextmanager
def _started(count: int, patience: float) -> Iterator[Dispatcher]:
    require_memory(count * _WORKER_BYTES, f"Starting {count:,} local workers", "Use fewer.")
    with (
        local_cluster(count, max(executor.thread_count() // count, 1)) as workers,
        _client(workers.address, _CONNECT_SECONDS, security=workers.security, direct_to_workers=True) as client,
    ):
        link = Link(client)
        while workers.tend() and len(link.workers()[0]) < count:
            time.sleep(POLL_SECONDS / 4)
        yield Dispatcher(link, patience, workers.tend)


@contextmanager
def _client(place: Any, patience: float, **settings: Any) -> Iterator[Any]:
    if isinstance(place, Path):
        place = _address_in(place, patience)
    try:
        client = Client(place, timeout=min(patience, _CONNECT_SECONDS), set_as_default=False, **settings)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {place}. Check the address, and that the scheduler is running. ({error})"
        ) from None
    try:
        yield client
    finally:
        client.close()


def _address_in(file: Path, patience: float) -> str:
    """A batch job starts the scheduler and the command together, so the file may be late."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return str(json.loads(file.read_bytes())["address"])
        except (OSError, ValueError, KeyError, TypeError):
            if time.monotonic() > deadline:
                raise InputError(
                    f"{file} is missing or is not a Dask scheduler's file, after {patience:g} seconds. "
                    "Check that the scheduler has started, or raise --cluster-wait."
                ) from None
        time.sleep(POLL_SECONDS)
