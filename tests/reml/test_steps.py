from types import SimpleNamespace

import numpy as np

from genomerit.reml.steps import best_step


def test_a_step_to_the_boundary_is_the_best_one():
    """At the optimum the model's slope, as a matrix, is negative semi-definite and orthogonal to the result."""
    rng = np.random.default_rng(0)
    for _ in range(100):
        traits = rng.integers(2, 5)
        upper, count = np.triu_indices(traits), traits * (traits + 1) // 2
        places = np.zeros((traits, traits), np.intp)
        places[upper] = places.T[upper] = np.arange(count)
        system = SimpleNamespace(matrices=[places], is_residual=np.zeros(count, bool))
        records, loadings = 10 ** rng.uniform(1.5, 5), rng.normal(size=(traits, traits - 1))
        root = rng.normal(size=(count, 2 * count)) * np.sqrt(records / count)
        start, twice = loadings @ loadings.T / traits, 2 - np.eye(traits)
        null = np.linalg.eigh(start)[1][:, 0]
        score = root @ rng.normal(0, 0.01, 2 * count) - (np.outer(null, null) * twice)[upper] * np.sqrt(records) / 10

        change = best_step(system, start[upper], root @ root.T, score, np.ones(count, bool)).change

        slope, reached = (score - root @ root.T @ change)[places] / twice, start + change[places]
        assert np.linalg.eigvalsh(reached)[0] > -1e-12
        assert np.linalg.eigvalsh(slope)[-1] < 1e-6 * np.sqrt(records)
        assert abs(np.sum(slope * reached)) < 1e-7 * np.sqrt(records)
