"""Whether REML finds simulated parameters within its standard errors: joint traits, environments and dams.

Each row gives the truth, the mean estimate ± its error, the estimates' SD over their mean standard error, and how
often the estimate ± 1.96 standard errors holds the truth. The last two should be near 1 and 95%.
"""

import numpy as np
import pandas as pd
from scipy.stats import sem

import genomerit as gm
from benchmarks import harness

DAMS_EACH, YOUNG_EACH, MARKERS = 3, 5, 1000


def add_arguments(parser):
    parser.add_argument("--sires", type=int, default=30, help=f"each has {DAMS_EACH * YOUNG_EACH} offspring")
    parser.add_argument("--replicates", type=int, default=100)


class Families:
    """Two generations of offspring, where the dams of the second have records of their own."""

    def __init__(self, sires, rng):
        half = sires // 2
        alleles, self.dams = rng.random((half * (1 + DAMS_EACH), MARKERS, 2)) < 0.4, np.empty(0, int)
        self.founders, start = len(alleles), 0
        for _ in range(2):
            parents = start + rng.choice(len(alleles) - start, (half, 1 + DAMS_EACH), replace=False)
            pairs = parents[:, 0].repeat(DAMS_EACH * YOUNG_EACH), parents[:, 1:].repeat(YOUNG_EACH)
            gametes = [
                alleles[own[:, None], np.arange(MARKERS), rng.integers(2, size=(len(own), MARKERS))] for own in pairs
            ]
            start, alleles = len(alleles), np.concatenate([alleles, np.stack(gametes, axis=2)])
            self.dams = np.append(self.dams, pairs[1])
        dosages = alleles.sum(axis=2)
        self.ids, self.rng = np.char.add("a", np.arange(len(dosages)).astype(str)), rng
        self.genotypes, self.young = gm.Genotypes.from_array(dosages, self.ids), np.arange(self.founders, len(dosages))
        centred = dosages - dosages.mean(axis=0)
        self.features = centred / np.sqrt(np.mean(np.sum(centred**2, axis=1)))

    def normal(self, covariance, size):
        return self.rng.multivariate_normal(np.zeros(len(covariance)), covariance, size)

    def values(self, covariance):
        return self.features @ self.normal(covariance, MARKERS)

    def fit(self, columns, **model):
        records = pd.DataFrame({"id": self.ids[self.young], **columns})
        return gm.fit(self.genotypes, records, reliabilities=False, quiet=True, **model)


def joint(herd):
    y = herd.values([[1, 0.6], [0.6, 1]])[herd.young] + herd.normal([[1, -0.3], [-0.3, 1]], len(herd.young))
    y[herd.rng.random(len(y)) < 0.3, 1] = np.nan
    truth = {"additive": 1, "residual": 1, "r additive": 0.6, "r residual": -0.3}
    return herd.fit({"y": y[:, 0], "z": y[:, 1]}, trait="y,z", joint=True), truth


def environments(herd):
    site, residuals = herd.rng.integers(3, size=len(herd.young)), np.array([0.5, 1, 2])
    y = herd.values(1 + 0.6 * np.eye(3))[herd.young, site] + herd.rng.normal(site, np.sqrt(residuals[site]))
    truth = {"additive": 1, "additive:environment": 0.6} | {f"residual:s{k}": own for k, own in enumerate(residuals)}
    return herd.fit({"y": y, "site": np.char.add("s", site.astype(str))}, trait="y", environment="site"), truth


def maternal(herd):
    values = herd.values([[1, -0.3], [-0.3, 1]])
    y = values[herd.young, 0] + values[herd.dams, 1] + herd.rng.normal(size=len(herd.young))
    truth = {"additive": 1, "maternal": 1, "maternal-covariance": -0.3, "residual": 1, "r maternal-covariance": -0.3}
    return herd.fit({"y": y, "dam": herd.ids[herd.dams]}, trait="y", maternal="dam"), truth


def estimates_of(result):
    found = {own.term: (own.variance, own.se) for own in result.variances.itertuples()}
    if "correlations" in result.tables:
        found |= {f"r {own.term}": (own.correlation, own.se) for own in result.tables["correlations"].itertuples()}
    return found


def run(arguments):
    herd = Families(arguments.sires, np.random.default_rng(0))
    for model in (joint, environments, maternal):
        results, truths = zip(*(model(herd) for _ in range(arguments.replicates)), strict=True)
        print(f"{model.__name__}: {sum(own.converged for own in results)} of {len(results)} converged")
        found = [estimates_of(own) for own in results]
        for name, truth in truths[0].items():
            estimates, errors = np.transpose([own[name] for own in found])
            spread, covered = estimates.std(ddof=1) / errors.mean(), np.mean(abs(estimates - truth) < 1.96 * errors)
            harness.row(
                f"  {name} = {truth:g}",
                f"{estimates.mean():.3f}",
                f"± {sem(estimates):.3f}  {spread:.2f}  {covered:.0%}",
            )
