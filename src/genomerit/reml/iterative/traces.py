"""Random probes for the traces tr(PVₖ), and the Monte Carlo error that they leave."""

from dataclasses import dataclass, field

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Floats
from genomerit.reml.iterative.gradients import Gradients
from genomerit.reml.iterative.products import WIDTH
from genomerit.reml.system import System

EXACT_ROWS = 256
"""Up to so many rows, a probe for each costs less than random ones would, and leaves no error."""

_BATCH = 4 * WIDTH
_MOST_PROBES, _PROBE_ENTRIES = 1024, 3_200_000
_GOAL = 3e-3  # it leaves the variances off by a few times its square
_PROBES_A_CONTROL = 8


def first_probes(system: System, rng: np.random.Generator) -> Floats:
    """They share each pass with y, and with the average information's vectors unless those come free."""
    rows, parameters = len(system.y), len(system.parameters)
    if rows <= EXACT_ROWS:
        return np.asarray(np.sqrt(rows) * np.eye(rows))
    count = WIDTH - 1 if parameters == 2 else max(WIDTH - parameters, WIDTH // 2)
    return rng.choice([-1.0, 1.0], (rows, count))


@dataclass(eq=False)
class Probes:
    """Further ones measure how far the first ones' traces are off. That changes little as the variances settle."""

    system: System
    first: Floats
    rng: np.random.Generator
    further: int = 0
    _samples: list[Floats] = field(default_factory=list)
    _controls: list[Floats] = field(default_factory=list)

    def __len__(self) -> int:
        return int(self.first.shape[1]) + self.further

    def worth_adding(self, excess: float) -> int:
        """How many more would divide the present error by `excess`, within the budget."""
        most = int(np.clip(_PROBE_ENTRIES // len(self.system.y) // _BATCH * _BATCH, _BATCH, _MOST_PROBES))
        wanted = WIDTH * np.ceil(len(self) * (excess**2 - 1) / WIDTH)
        # A first batch shows how much of the work the controls do.
        return int(np.clip(wanted, 0, most - self.further if self.further else _BATCH))

    def add(self, count: int, gradients: Gradients, first_traces: Floats) -> None:
        """`first_traces` is (first probes, parameters), at the same variances."""
        if not self.further:
            self._images(self.first, gradients)
            self._samples.extend(first_traces - first_traces.mean(axis=0))
        for piece in executor.spans(count, gradients.batch):
            probes = self.rng.choice([-1.0, 1.0], (len(self.system.y), piece.stop - piece.start))
            sizes = np.sqrt(np.einsum("ip,ip->p", probes, gradients.model.project(probes)))
            solved, images = gradients.project(probes, _GOAL * sizes), self._images(probes, gradients)
            self._samples.extend(np.einsum("ip,kip->pk", solved, images) - first_traces.mean(axis=0))
        self.further += count

    def _images(self, probes: Floats, gradients: Gradients) -> Floats:
        """Every Vₖz, whose controls it notes."""
        images = gradients.model.system.apply_each(probes)
        gradients.effort.add(probes.shape[1])
        self._controls.extend(np.einsum("ip,kip->pk", probes, images))
        return images

    def offsets(self) -> tuple[Floats, Floats]:
        """What to add to the first probes' traces, and the covariance of the result.

        zᵀVₖz has a known mean, so regression on it removes noise: most of it, when individuals are nearly unrelated.
        """
        samples, controls = np.array(self._samples), np.array(self._controls) - _whole_traces(self.system)
        controls = controls[:, controls.std(axis=0) > 1e-4][:, : len(self) // _PROBES_A_CONTROL]
        design = np.column_stack([np.ones(len(self)), controls / controls.std(axis=0)])
        inverse = np.linalg.pinv(design, 1e-6)
        coefficients = inverse @ samples
        left = samples - design @ coefficients
        return coefficients[0], left.T @ left / (len(self) - design.shape[1]) * np.sum(inverse[0] ** 2)


def _whole_traces(system: System) -> Floats:
    """tr Vₖ, or NaN where that would need more of K than its diagonal."""
    traces = np.zeros(len(system.parameters))
    for own in system.structures:
        diagonal = own.term.diagonal()
        for a, b, parameter in own.pairs:
            traces[parameter] += (
                np.sum(own.slots[a].loadings ** 2 * diagonal[own.slots[a].levels]) if a == b else np.nan
            )
    return traces
