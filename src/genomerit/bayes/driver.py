"""Runs the chains side by side through burn-in and sampling, and decides when each ends.

Every decision falls at an iteration that the settings alone determine, and rests on the chains' states alone.
"""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from genomerit import progress
from genomerit.bayes import diagnostics
from genomerit.bayes.averages import Averages
from genomerit.bayes.burn_in import Automatic, BurnIn, Fixed, growing_look
from genomerit.bayes.chain import Chains, ChainState
from genomerit.bayes.monitor import Kind
from genomerit.compute import executor
from genomerit.compute.arrays import Floats

CHECKPOINT_SECONDS = 20.0
FEWEST_DRAWS = 4
"""That a chain must keep, for its diagnostics to be defined."""

_MAX_ITERATIONS = 50_000
_FEWEST_SAMPLES = 4000  # shorter chains can agree by chance, and leave the reliabilities and inclusions noisy
_THREAD_WORK = 2e6  # smaller iterations are mostly Python, and threads would only queue for it
_LONGEST_STRETCH, _STRETCH_WORK = 50, 5e10  # a call of `advance` takes seconds at most


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The names are those of the options."""

    chains: int = 4
    burn_in: BurnIn = field(default_factory=Automatic)
    samples: int | None = None
    thin: int = 1
    max_iterations: int | None = None
    wait_for_null_share: bool = False

    @property
    def each(self) -> int | None:
        """Iterations after burn-in for each chain, if that is set."""
        return None if self.samples is None else math.ceil(self.samples / self.chains)

    @property
    def limit(self) -> int:
        """For each chain, burn-in included. The default never cuts short a length that was asked for."""
        asked = (self.burn_in.length if isinstance(self.burn_in, Fixed) else 0) + (self.each or 0)
        return self.max_iterations or _MAX_ITERATIONS + asked

    @property
    def longest_burn_in(self) -> int:
        """A burn-in that would not end is cut here, so that there are results to mark as not converged."""
        return self.burn_in.length if isinstance(self.burn_in, Fixed) else self.limit // 2


class Checkpoint(Protocol):
    def load(self) -> list[ChainState] | None: ...

    def save(self, states: list[ChainState]) -> None: ...


@dataclass(frozen=True, eq=False)
class Run:
    states: list[ChainState]
    burn_in: int
    verdicts: dict[str, bool]
    correlation: float
    reached_limit: bool

    @property
    def converged(self) -> bool:
        return self.verdicts["breeding_values"] and self.verdicts["variances"] and not self.reached_limit


def trace_of(states: list[ChainState]) -> Floats:
    """(chains, iterations, columns)."""
    return np.array([np.concatenate(state.trace) for state in states])


def drive(chains: Chains, plan: Plan, checkpoint: Checkpoint | None, label: str) -> Run:
    states = (checkpoint and checkpoint.load()) or [chains.start(number) for number in range(plan.chains)]
    runner = _Runner(chains, states, checkpoint)
    try:
        with progress.bar(f"{label}: burn-in, iteration") as runner.advance:
            _burn_in(runner, plan)
        with progress.bar(f"{label}: sampling", plan.each) as runner.advance:
            run = _sample(runner, plan)
    except KeyboardInterrupt:
        runner.save()
        raise
    runner.save(after=CHECKPOINT_SECONDS / 4)  # so that an interruption during a later trait does not repeat this one
    return run


class _Runner:
    def __init__(self, chains: Chains, states: list[ChainState], checkpoint: Checkpoint | None) -> None:
        self.chains, self.states, self._checkpoint = chains, states, checkpoint
        self.advance: progress.Advance = lambda amount: None
        self._stretch = int(np.clip(_STRETCH_WORK / chains.regression.work, 1, _LONGEST_STRETCH))
        self._saved_at = time.monotonic()
        executor.keep(chains)

    @property
    def furthest(self) -> int:
        return max(state.iteration for state in self.states)

    def run_to(self, stop: int) -> None:
        chains, length = self.chains, self._stretch  # so that the step can be sent without the runner

        def stretch(state: ChainState) -> ChainState:
            return chains.advance(state, min(stop, state.iteration + length))

        threads = executor.thread_count() if self.chains.regression.work > _THREAD_WORK else 1
        for number, state in executor.relay(stretch, self.states, lambda state: state.iteration < stop, threads):
            self.advance((state.iteration - self.states[number].iteration) / len(self.states))
            self.states[number] = state
            self.save(after=CHECKPOINT_SECONDS)

    def save(self, after: float = 0) -> None:
        """If at least this many seconds of work are unsaved."""
        if self._checkpoint and time.monotonic() - self._saved_at >= after:
            self._checkpoint.save(self.states)
            self._saved_at = time.monotonic()


def _burn_in(runner: _Runner, plan: Plan) -> None:
    look = runner.furthest
    while runner.states[0].averages is None:
        look = min(plan.burn_in.next_look(look), plan.longest_burn_in)
        runner.run_to(look)
        if look == plan.longest_burn_in or plan.burn_in.is_over(trace_of(runner.states), runner.chains.monitor):
            empty = Averages.empty(runner.chains.regression, look)
            runner.states = [replace(state, averages=empty) for state in runner.states]
        look += 1


def _sample(runner: _Runner, plan: Plan) -> Run:
    monitor, start = runner.chains.monitor, averages_of(runner.states)[0].start
    cut_short = not isinstance(plan.burn_in, Fixed) and start == plan.longest_burn_in
    look = runner.furthest
    while True:
        wanted = start + (
            plan.each or growing_look(look - start, max(math.ceil(_FEWEST_SAMPLES / plan.chains), 100 * plan.thin))
        )
        look = min(wanted, plan.limit)
        runner.run_to(look)
        trace = trace_of(runner.states)
        kept = trace[:, start :: plan.thin]
        correlation = diagnostics.expected_correlation(averages_of(runner.states))
        verdicts = {"breeding_values": correlation >= diagnostics.LEAST_CORRELATION}
        for name, kind in (("variances", Kind.VARIANCE), ("null_share", Kind.SHARE)):
            verdicts[name] = all(diagnostics.is_settled(kept[:, :, k]) for k in monitor.positions(kind))
        precise = (
            verdicts["breeding_values"]
            and verdicts["variances"]
            and (verdicts["null_share"] or not plan.wait_for_null_share)
        )
        finished = look == wanted if plan.each else precise
        if finished or look == plan.limit:
            cut_short = cut_short and not (
                plan.burn_in.next_look(start) == start and plan.burn_in.is_over(trace[:, :start], monitor)
            )
            return Run(runner.states, start, verdicts, correlation, cut_short or not finished)
        look += 1


def averages_of(states: list[ChainState]) -> list[Averages]:
    return [state.averages for state in states if state.averages]
