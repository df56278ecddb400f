"""Who computes a piece of work. Results never depend on the number of threads or workers.

`stream` and `run` use this process's threads. `spread` and `relay` take work that can be pickled and that changes
nothing in place, and so can use a cluster's workers too.
"""

import operator
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from threading import Event
from typing import Protocol, TypeVar

from genomerit import progress
from genomerit.compute.resources import usable_cores

Piece = TypeVar("Piece")
Result = TypeVar("Result")


class Cluster(Protocol):
    def capacity(self, cores: int | None) -> int:
        """How many pieces can run at once, if each takes this many cores or, for None, a whole worker."""

    def keep(self, value: object) -> None: ...

    def call(self, stage: str, work: Callable[[Piece], Result], piece: Piece, cores: int | None) -> Result:
        """work(piece) on a worker. Several threads may call at once."""


_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_abandoned: ContextVar[tuple[Event, ...]] = ContextVar("abandoned", default=())
_DEFAULT_THREADS = usable_cores()
_LEG_SECONDS = 10.0  # a state stays on a worker for this long, so that sending it costs little and losing it too


def thread_count() -> int:
    return _threads.get() or _DEFAULT_THREADS


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    token = _threads.set(count or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)


@contextmanager
def using_cluster(cluster: Cluster | None) -> Iterator[None]:
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)


def capacity(cores: int | None = None) -> int:
    """How many pieces of so many cores the cluster can run at once: by default its workers, and 0 without one."""
    return cluster.capacity(cores) if (cluster := _cluster.get()) else 0


def keep(*values: object) -> None:
    """Send each value to a worker only once, however many pieces refer to it. It must not change from now on.

    A worker holds it until it is freed here. A piece that is itself kept always goes to the same worker.
    """
    if cluster := _cluster.get():
        for value in values:
            cluster.keep(value)


def stop_if_abandoned() -> None:
    """Ctrl-C and other pieces' errors reach only the main thread, so long waits on other threads call this."""
    if any(own.is_set() for own in _abandoned.get()):
        raise KeyboardInterrupt


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    abandoned, outer = Event(), _abandoned.get()

    def prepare_worker() -> None:
        _threads.set(1)  # workers start no workers
        _abandoned.set((*outer, abandoned))

    pool = ThreadPoolExecutor(threads, initializer=prepare_worker)
    try:
        yield pool
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def spans(size: int, step: int) -> list[slice]:
    """Consecutive slices that cover range(size)."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def stream(work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Generator[Result]:
    """work(piece) for each piece, in order. Only a few pieces are in flight, so they may come from a long file."""
    return _stream(work, pieces, thread_count(), ahead=thread_count())


def _stream(work: Callable[[Piece], Result], pieces: Iterable[Piece], threads: int, ahead: int) -> Generator[Result]:
    if threads <= 1 or (isinstance(pieces, list) and len(pieces) == 1):
        yield from map(work, pieces)
        return
    pending: deque[Future[Result]] = deque()
    with _pool(threads) as pool:
        for piece in pieces:
            pending.append(pool.submit(work, piece))
            if len(pending) > threads + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _journaled(work: Callable[[Piece], Result], piece: Piece) -> tuple[Result, progress.Journal]:
    with progress.journal(quiet=True) as journal:
        return work(piece), journal


def _adopted(outcome: tuple[Result, progress.Journal]) -> Result:
    progress.adopt(outcome[1])
    return outcome[0]


def spread(
    stage: str, work: Callable[[Piece], Result], pieces: Iterable[Piece], together: int = 1, cores: int | None = None
) -> Iterator[Result]:
    """work(piece) for each piece, in order, on the cluster if there is one. What the pieces report reaches the journal.

    Here, `together` pieces run at once. On a cluster each takes `cores` of a worker, or all of it.
    """
    journaled: Callable[[Piece], tuple[Result, progress.Journal]] = partial(_journaled, work)
    if cluster := _cluster.get():
        journaled, together = partial(cluster.call, stage, journaled, cores=cores), cluster.capacity(cores)
    elif together <= 1:
        return map(work, pieces)
    return map(_adopted, _stream(journaled, pieces, together, ahead=together))


def share_out(stage: str, work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """`spread` for work that holds all the data itself, and so is sent once. A lone piece stays here."""
    if len(pieces) <= 1:
        return list(map(work, pieces))
    keep(work)
    with progress.stage(stage):
        return list(spread(stage, work, pieces))


def overlap(jobs: Iterable[Callable[[], Result]], together: int) -> Iterator[Result]:
    """Each job's result, in order. The jobs run here, `together` at once, and mostly wait for a cluster."""
    if together <= 1:
        return map(operator.call, jobs)
    context = copy_context()

    def attend(job: Callable[[], Result]) -> tuple[Result, progress.Journal]:
        own = context.copy()
        own.run(_abandoned.set, _abandoned.get())
        return own.run(_journaled, operator.call, job)

    return map(_adopted, _stream(attend, jobs, together, ahead=0))


def _leg(step: Callable[[Piece], Piece], wanted: Callable[[Piece], bool], state: Piece) -> Piece:
    deadline = time.monotonic() + _LEG_SECONDS
    while wanted(state := step(state)) and time.monotonic() < deadline:
        pass
    return state


def relay(
    step: Callable[[Piece], Piece], states: list[Piece], wanted: Callable[[Piece], bool], threads: int
) -> Iterator[tuple[int, Piece]]:
    """Apply `step` to each state again and again while it is `wanted`, yielding its position and new states.

    States take turns, so the workers stay busy to the end even when some states' steps are slower.
    """
    turn: Callable[[Piece], tuple[Piece, progress.Journal]] = partial(_journaled, step)
    if cluster := _cluster.get():
        leg = partial(_journaled, partial(_leg, step, wanted))
        turn, threads = partial(cluster.call, "sampling", leg, cores=1), len(states)
    with _pool(threads) as pool:
        running = {pool.submit(turn, state): k for k, state in enumerate(states) if wanted(state)}
        while running:
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                k, state = running.pop(done), _adopted(done.result())
                if wanted(state):
                    running[pool.submit(turn, state)] = k
                yield k, state
            stop_if_abandoned()


def run(work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> list[Result]:
    return list(stream(work, pieces))
