"""The plan before GBLUP's work: a solver that fits in memory, said in one line. Every verb gets its solver here."""

from genomerit import progress
from genomerit.compute.device.base import current_device
from genomerit.compute.resources import require_memory, spare_memory
from genomerit.errors import InputError
from genomerit.tasks.solving.planning import current_planning
from genomerit.tasks.solving.solvers import Dense, DenseOnDevice, Iterative, Job, Markers, Solver, Sparse

_INSTANT, _PATIENCE = 0.1, 1200.0  # seconds of one core
_WORTH_APPROXIMATING = 3.0  # how much quicker the iterative solver must be than a slow exact one


def plan(job: Job, work: str, remedy: str) -> Solver:
    """Refuses work that cannot fit. A plan that is like the last goes unsaid."""
    solver, spare, current = choose(job), spare_memory(), current_planning()
    if isinstance(solver, DenseOnDevice):
        solver.device.require_memory(solver.device_memory, work)
    elif solver.memory > spare and (other := _automatic(job, current.options.seed)).memory <= spare:
        remedy = f"Use --solver {other.name}, which needs {other.memory / 1e9:,.2f} GB."
    require_memory(solver.memory, work, remedy)
    if not any((own["work"], own["solver"]) == (work, solver.name) for own in current.made):
        current.made.append({"work": work, "solver": solver.name, "gigabytes": round(solver.memory / 1e9, 3)})
        memory = f"about {max(solver.memory / 1e9, 0.01):,.2f} GB of the {spare / 1e9:,.2f} GB free"
        progress.say(f"Plan: {work}, by {solver.description}; {memory}.")
        if job.keeps_matrices and not solver.builds_matrices:
            progress.warn(f"The {solver.name} solver builds no relationship matrices, so none are saved or reused.")
    return solver


def choose(job: Job) -> Solver:
    """If none fits, the one that comes nearest."""
    options = current_planning().options
    if device := current_device():
        return DenseOnDevice(job, options.seed, device)
    if options.solver == "auto":
        return _automatic(job, options.seed)
    gradients = Sparse(job, options.seed, exact=False)
    if options.solver == Iterative.name and not job.estimating and not gradients.obstacle:
        return gradients
    named = [*(own(job, options.seed) for own in (Dense, Markers, Iterative)), Sparse(job, options.seed, exact=True)]
    solver = next(own for own in named if own.name == options.solver)
    if obstacle := solver.obstacle:
        raise InputError(f"--solver {solver.name} cannot fit this model: {obstacle}. Leave out --solver.")
    return solver


def _automatic(job: Job, seed: int) -> Solver:
    """The quickest exact solver that fits, unless it factors a dense matrix slowly and iterating is much quicker."""
    dense, iterative, spare = Dense(job, seed), Iterative(job, seed), spare_memory()
    if dense.memory <= spare and dense.seconds < _INSTANT:
        return dense
    able = [own for own in (dense, Markers(job, seed), Sparse(job, seed), iterative) if not own.obstacle]
    fitting = [own for own in able if own.memory <= spare]
    if not (exact := [own for own in fitting if own is not iterative]):
        return min(able, key=lambda own: own.memory)
    best = min(exact, key=lambda own: (job.keeps_matrices and not own.builds_matrices, own.seconds))
    if isinstance(best, Sparse) or iterative not in fitting or (job.keeps_matrices and best.builds_matrices):
        return best
    return iterative if best.seconds > max(_PATIENCE, _WORTH_APPROXIMATING * iterative.seconds) else best
