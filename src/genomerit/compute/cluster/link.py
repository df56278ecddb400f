"""Questions to a Dask scheduler and its workers, none of which waits for something that has gone."""

import asyncio
import pkgutil
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import wait
from typing import Any

from genomerit.compute import executor
from genomerit.errors import InputError
from genomerit.version import __version__

POLL_SECONDS = 0.2

_SILENT_SECONDS = 120.0
_VERSION = "genomerit.version:__version__"


class WorkerFailedError(Exception):
    """The worker left, or could not take or return a piece."""


class Link:
    def __init__(self, client: Any) -> None:
        self.client = client
        self._lock, self._asked_at = threading.Lock(), -POLL_SECONDS
        self._workers: tuple[dict[str, int], set[str]] = ({}, set())

    def _wait(self, request: Callable[[], Awaitable[Any]], check: Callable[[], None]) -> Any:
        """The request is made on the client's event loop, where it can be cancelled once `check` raises."""

        async def answer() -> tuple[Any, BaseException | None]:
            try:
                return await request(), None
            except (Exception, asyncio.CancelledError) as error:
                return None, error

        self._require_scheduler()
        pending = asyncio.run_coroutine_threadsafe(answer(), self.client.loop.asyncio_loop)
        try:
            while not wait([pending], POLL_SECONDS).done:
                executor.stop_if_abandoned()
                self._require_scheduler()
                check()
        finally:
            pending.cancel()
        result, error = pending.result()
        if error is not None:
            raise WorkerFailedError(f"{type(error).__name__}: {error}")
        return result

    def _require_scheduler(self, answered: bool = True) -> None:
        if not answered or self.client.status != "running":
            raise InputError("The cluster's scheduler has stopped, or can no longer be reached. Check its log.")

    def _ask_scheduler(self, request: Callable[[], Awaitable[Any]]) -> Any:
        deadline = time.monotonic() + _SILENT_SECONDS
        return self._wait(request, lambda: self._require_scheduler(time.monotonic() < deadline))

    def workers(self) -> tuple[dict[str, int], set[str]]:
        """Each worker's threads, and which of them take new work: one that is short of memory pauses."""
        with self._lock:
            if time.monotonic() - self._asked_at >= POLL_SECONDS:
                try:
                    threads = self._ask_scheduler(lambda: self.client.scheduler.ncores())
                    self._workers = threads, set(self._ask_scheduler(lambda: self.client.scheduler.ncores_running()))
                except WorkerFailedError:
                    self._require_scheduler(answered=False)
                self._asked_at = time.monotonic()
            return self._workers

    def ask(self, address: str, request: Callable[[], Awaitable[Any]]) -> Any:
        def check() -> None:
            if address not in self.workers()[0]:
                raise WorkerFailedError("the worker stopped")

        return self._wait(request, check)

    def check_version(self, address: str | None) -> None:
        """Of a worker, or of the scheduler, which unpickles tasks too. The function that is sent is Python's own."""
        run, found = self.client.run, "no genomerit"
        try:
            if address is None:
                version = self._ask_scheduler(lambda: self.client.run_on_scheduler(pkgutil.resolve_name, _VERSION))
            else:
                version = self.ask(address, lambda: run(pkgutil.resolve_name, _VERSION, workers=[address]))[address]
            if version == __version__:
                return
            found = f"genomerit {version}"
        except WorkerFailedError as error:
            if not str(error).startswith(("ModuleNotFoundError", "ImportError", "AttributeError")):
                raise
        raise InputError(
            f"The cluster's {f'worker at {address}' if address else 'scheduler'} has {found}, and this is "
            f"genomerit {__version__}. Start the cluster from the same environment."
        )
