"""What a run says while it works: messages, progress bars, and the journal that ends up in summary.json."""

import logging
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from genomerit.errors import some

log = logging.getLogger("genomerit")

Advance = Callable[[float], object]


@dataclass
class Journal:
    quiet: bool = True
    seconds: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    dropped: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)


_journal: ContextVar[Journal] = ContextVar("journal")
_announced: dict[int, set[str]] = {}
"""What each run that is not quiet has heard so far. Threads of a pool have no journal, and speak through this."""


def _current() -> Journal:
    return _journal.get(None) or Journal()


@contextmanager
def journal(quiet: bool) -> Iterator[Journal]:
    """Collect the timings, warnings and losses of everything done inside."""
    token = _journal.set(own := Journal(quiet))
    if not quiet:
        _announced[id(own)] = set()
    try:
        yield own
    finally:
        _announced.pop(id(own), None)
        _journal.reset(token)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Add the time spent inside to a stage of the summary, less that of any stages within it."""
    seconds = _current().seconds
    start, counted = time.perf_counter(), sum(seconds.values())
    yield
    inner = sum(seconds.values()) - counted
    seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - start - inner


@contextmanager
def bar(label: str, total: float | None = None) -> Iterator[Advance]:
    """A function that advances a bar. The bar shows on a terminal, once the work has taken a second."""
    if _current().quiet or not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}" if total else "{desc}: {n_fmt} [{elapsed}]"
    with tqdm(desc=label, total=total, delay=1, leave=False, bar_format=layout) as shown:
        yield shown.update


def count(name: str, amount: int) -> None:
    """Add to one of the summary's counts."""
    counts = _current().counts
    counts[name] = counts.get(name, 0) + int(amount)


def say(message: str) -> None:
    _current().messages.append(message)
    if not _current().quiet:
        log.info(message)


def announce(message: str) -> None:
    """Say something from any thread, once in a run."""
    if runs := [heard for heard in list(_announced.values()) if message not in heard]:
        log.info(message)
    for heard in runs:
        heard.add(message)


def warn(message: str) -> None:
    """Something to know before trusting the results. The summary keeps it even in a quiet run."""
    current = _current()
    current.warnings.append(message)
    if not current.quiet:
        log.warning(message)


def drop(what: str, reason: str, names: Collection[object], trait: str | None = None) -> None:
    """Count and name things that were left out, as in drop("records", "no genotype", ids)."""
    if not len(names):
        return
    current, scope = _current(), {"trait": trait} if trait else {}
    current.dropped.append(
        {"what": what, "reason": reason, **scope, "count": len(names), "names": list(map(str, names))}
    )
    if not current.quiet:
        log.warning(f"Left out {what}{f' of {trait}' if trait else ''} ({reason}): {len(names):,}, {some(names, 3)}")


def adopt(other: Journal) -> None:
    """Report here what a thread or a worker reported to a quiet journal of its own. Its time overlapped this one's."""
    for message in other.messages:
        say(message)
    for message in other.warnings:
        warn(message)
    for entry in other.dropped:
        drop(entry["what"], entry["reason"], entry["names"], entry.get("trait"))
    for name, amount in other.counts.items():
        count(name, amount)
