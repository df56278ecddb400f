"""Gives each piece of work to a worker, with whatever that worker lacks, and to another if it is lost.

Pieces are pinned to workers, so Dask moves nothing between them and the bytes that are counted are all that travel.
"""

import itertools
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from genomerit.compute import executor
from genomerit.compute.cluster import parcels
from genomerit.compute.cluster.link import POLL_SECONDS, Link, WorkerFailedError
from genomerit.compute.cluster.parcels import Parcel
from genomerit.compute.executor import Piece, Result
from genomerit.errors import InputError

_ATTEMPTS = 4
_INLINE_BYTES = 1 << 20  # more would burden the scheduler, which keeps each task's arguments


@dataclass(eq=False)
class _Worker:
    address: str
    threads: int
    busy: int = 0
    checked: bool = False
    held: dict[int, Any] = field(default_factory=dict)
    """Dask's future for each kept value that it has been sent."""
    homes: set[int] = field(default_factory=set)
    """The kept pieces that always come here."""
    sending: threading.RLock = field(default_factory=threading.RLock)

    def share(self, cores: int | None) -> int:
        return min(cores or self.threads, self.threads)


class Dispatcher:
    def __init__(self, link: Link, patience: float, tend: Callable[[], bool] = lambda: False) -> None:
        """`patience` is the seconds to wait without any worker. `tend` says whether some are still starting."""
        self._link, self._patience, self._tend = link, patience, tend
        self._workers: dict[str, _Worker] = {}
        self._changed = threading.Condition()
        self._keys: dict[int, int] = {}
        self._finalizers: list[Any] = []
        self._new_keys = itertools.count()
        self._running: Counter[str] = Counter()
        self._began: dict[str, float] = {}
        self.record: dict[str, Any] = {"workers": 0, "threads": 0, "repeated_pieces": 0, "stages": {}}
        """For the summary. It fills as the work goes on."""

    def capacity(self, cores: int | None) -> int:
        return sum(own.threads // own.share(cores) for own in self._ready())

    def keep(self, value: object) -> None:
        if id(value) not in self._keys:
            self._keys[id(value)] = next(self._new_keys)
            self._finalizers.append(weakref.finalize(value, self._release, id(value)))

    def _release(self, identity: int) -> None:
        key = self._keys.pop(identity)
        for worker in list(self._workers.values()):
            worker.held.pop(key, None)
            worker.homes.discard(key)

    def close(self) -> None:
        """Frees what the workers hold."""
        for finalizer in self._finalizers:
            finalizer.detach()
        for worker in self._workers.values():
            worker.held.clear()

    def check_workers(self) -> None:
        """Before any long work. Those that join later are checked when they are first used."""
        for worker in self._ready():
            try:
                self._check(worker)
            except WorkerFailedError:
                self._forget(worker)

    def _check(self, worker: _Worker) -> None:
        if not worker.checked:
            self._link.check_version(worker.address)
            worker.checked = True

    def call(self, stage: str, work: Callable[[Piece], Result], piece: Piece, cores: int | None) -> Result:
        for _ in range(_ATTEMPTS):
            with self._reserved(self._keys.get(id(piece)), cores) as worker, self._timed(stage):
                try:
                    parcel = self._exchange(stage, worker, (work, piece), cores)
                    break
                except WorkerFailedError as failure:
                    cause = f"{worker.address} ({failure})"
                    self._forget(worker)
            with self._changed:
                self.record["repeated_pieces"] += 1
            time.sleep(2 * POLL_SECONDS)  # for the scheduler to notice
        else:
            raise InputError(
                f"A piece of the {stage} failed on the cluster {_ATTEMPTS} times, last on {cause}. "
                "The usual cause is too little memory on the workers. Check their logs."
            )
        result: Result
        result, error, seconds = parcel.open({})
        self._count(stage, pieces=1, bytes_received=parcel.size, worker_seconds=seconds)
        if error is not None:
            raise error
        return result

    def _exchange(self, stage: str, worker: _Worker, job: object, cores: int | None) -> Parcel:
        self._check(worker)
        threads = worker.share(cores)
        future = self._submit(stage, worker, parcels.perform, job, threads, 1 if cores else threads)
        try:
            parcel: Parcel = self._link.ask(worker.address, future.result)
        finally:
            future.release()
        return parcel

    def _submit(self, stage: str, worker: _Worker, task: Callable[..., object], value: object, *given: object) -> Any:
        """Dask's future for task(parcel of the value, the kept values that it refers to, *given)."""
        client, needed = self._link.client, dict[int, object]()

        def key_of(part: object) -> int | None:
            if (key := self._keys.get(id(part))) is None or part is value:
                return None
            needed[key] = part
            return key

        parcel = sent = Parcel(value, key_of)
        held = {key: self._held_on(stage, worker, key, part) for key, part in needed.items()}
        needed.clear()  # or the pickler's cycles would keep them, here and on the workers, until a collection
        if parcel.size > _INLINE_BYTES:
            (sent,) = self._link.ask(
                worker.address, lambda: client.scatter([parcel], workers=[worker.address], hash=False, timeout=2)
            )
        self._count(stage, bytes_sent=parcel.size)
        return client.submit(task, sent, held, *given, workers=[worker.address], pure=False)

    def _held_on(self, stage: str, worker: _Worker, key: int, value: object) -> Any:
        with worker.sending:
            if key not in worker.held:
                worker.held[key] = self._submit(stage, worker, parcels.hold, value)
            return worker.held[key]

    def _ready(self) -> list[_Worker]:
        """The workers that take work, once there are any."""
        deadline = time.monotonic() + self._patience
        while True:
            starting, (threads, running) = self._tend(), self._link.workers()
            with self._changed:
                self._workers = {own: self._workers.get(own) or _Worker(own, count) for own, count in threads.items()}
                for name, count in (("workers", len(threads)), ("threads", sum(threads.values()))):
                    self.record[name] = max(self.record[name], count)
                if ready := [own for own in self._workers.values() if own.address in running]:
                    return ready
            if time.monotonic() > deadline and not starting:
                state = "only workers that are paused for want of memory" if threads else "no workers"
                raise InputError(
                    f"The cluster has had {state} for {self._patience:g} seconds. Start some, or raise --cluster-wait "
                    "if they are still in a queue."
                )
            executor.stop_if_abandoned()
            time.sleep(POLL_SECONDS)

    def _forget(self, worker: _Worker) -> None:
        """If it is still there, it is met again as a worker that holds nothing."""
        with self._changed:
            if self._workers.get(worker.address) is worker:
                del self._workers[worker.address]

    @contextmanager
    def _reserved(self, key: int | None, cores: int | None) -> Iterator[_Worker]:
        """The least busy worker or, for a piece that is kept under `key`, its home."""
        while True:
            executor.stop_if_abandoned()
            ready = self._ready()
            with self._changed:
                if key is None:
                    worker = min(ready, key=lambda own: (own.busy + own.share(cores) > own.threads, own.busy))
                else:
                    worker = min(ready, key=lambda own: (key not in own.homes, len(own.homes)))
                    worker.homes.add(key)
                if worker.busy + worker.share(cores) <= worker.threads:
                    worker.busy += worker.share(cores)
                    break
                self._changed.wait(POLL_SECONDS)
        try:
            yield worker
        finally:
            with self._changed:
                worker.busy -= worker.share(cores)
                self._changed.notify_all()

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        """Counts the time during which any of the stage's pieces is out."""
        with self._changed:
            if not self._running[stage]:
                self._began[stage] = time.perf_counter()
            self._running[stage] += 1
        try:
            yield
        finally:
            with self._changed:
                self._running[stage] -= 1
                if not self._running[stage]:
                    self._count(stage, seconds=time.perf_counter() - self._began[stage])

    def _count(self, stage: str, **amounts: float) -> None:
        with self._changed:
            totals = self.record["stages"].setdefault(stage, {})
            for name, amount in amounts.items():
                totals[name] = totals.get(name, 0) + amount
