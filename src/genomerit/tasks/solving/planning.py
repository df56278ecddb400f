"""What a run's plans must follow, and those made so far. It is apart from plan.py so that `qc` loads no solver."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from genomerit.compute.resources import using_memory
from genomerit.tasks.options.solving import SolverOptions


@dataclass(frozen=True)
class Planning:
    options: SolverOptions = field(default_factory=SolverOptions)
    made: list[dict[str, Any]] = field(default_factory=list)


_planning: ContextVar[Planning] = ContextVar("planning")


@contextmanager
def planning(options: SolverOptions) -> Iterator[list[dict[str, Any]]]:
    """Plans made inside follow these options. Yields the list of them, for the summary."""
    token = _planning.set(Planning(options))
    try:
        with using_memory(options.memory):
            yield _planning.get().made
    finally:
        _planning.reset(token)


def current_planning() -> Planning:
    return _planning.get(Planning())
