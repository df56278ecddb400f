"""A scheduler in this process and worker processes beside it, all on loopback and with no web pages.

Workers are fresh interpreters that run this module. Dask's own LocalCluster would import the user's script again.
"""

import asyncio
import logging
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from distributed import Scheduler, Security, SpecCluster, Worker

from genomerit import progress
from genomerit.errors import InputError

_LOOPBACK = "127.0.0.1"
_START_SECONDS = 120.0
_RESTARTS_A_WORKER = 5


class _WithoutHttp:
    """Dask serves status pages even when its dashboard is off."""

    def start_http_server(self, *given: object, **named: object) -> None:
        pass


class _Scheduler(_WithoutHttp, Scheduler):  # type: ignore[misc]
    pass


class _Worker(_WithoutHttp, Worker):  # type: ignore[misc]
    pass


class LocalWorkers:
    def __init__(self, address: str, security: Any, count: int, threads: int, scratch: str) -> None:
        self.address, self.security = address, security
        self._settings = {
            "scheduler_ip": address,
            "security": security,
            "nthreads": threads,
            "local_directory": scratch,
        }
        self._restarts, self._lock = _RESTARTS_A_WORKER * count, threading.Lock()
        self.processes = [self._start() for _ in range(count)]

    def _start(self) -> "subprocess.Popen[bytes]":
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(own or "." for own in sys.path)},
            start_new_session=True,  # Ctrl-C is for this process, which saves its work and then stops them
        )
        assert process.stdin is not None
        pickle.dump(self._settings, process.stdin)  # keys on a command line would be visible to other users
        process.stdin.flush()
        self._started_at = time.monotonic()
        return process

    def tend(self) -> bool:
        """Replace workers that have died. True while one may still be starting."""
        with self._lock:
            for k, process in enumerate(self.processes):
                if (status := process.poll()) is not None:
                    if not self._restarts:
                        raise InputError(
                            f"The local workers keep stopping, the last with status {status}. "
                            "The usual cause is too little memory. Use fewer workers."
                        )
                    _stop(process)
                    self.processes[k], self._restarts = self._start(), self._restarts - 1
            return time.monotonic() - self._started_at < _START_SECONDS


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()


def _security() -> Any:
    """Whoever can reach a Dask port can run code there, so each connection must show this run's certificate."""
    if find_spec("cryptography"):
        return Security.temporary()
    progress.warn("Other users of this machine can reach the local cluster. To lock it: pip install cryptography")
    return Security()


@contextmanager
def local_cluster(count: int, threads: int) -> Iterator[LocalWorkers]:
    """`count` workers of `threads` threads each."""
    security = _security()
    options = {"host": _LOOPBACK, "port": 0, "dashboard": False, "security": security}
    with (
        tempfile.TemporaryDirectory(prefix="genomerit-", ignore_cleanup_errors=True) as scratch,
        SpecCluster(
            scheduler={"cls": _Scheduler, "options": options}, security=security, silence_logs=logging.CRITICAL
        ) as cluster,
    ):
        workers = LocalWorkers(cluster.scheduler_address, security, count, threads, scratch)
        try:
            yield workers
        finally:
            for process in workers.processes:
                _stop(process)


def _serve() -> None:
    settings = pickle.load(sys.stdin.buffer)

    def leave_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    async def work() -> None:
        async with _Worker(**settings, host=_LOOPBACK, memory_limit=0) as worker:
            await worker.finished()

    logging.disable(logging.ERROR)  # a piece's error goes back with the piece
    threading.Thread(target=leave_with_parent, daemon=True).start()
    asyncio.run(work())


if __name__ == "__main__":
    _serve()
