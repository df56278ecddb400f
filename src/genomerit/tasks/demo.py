"""`demo`: simulate a herd, evaluate it, and compare the candidates' breeding values with the truth."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.tasks.fit import Fit, fit
from genomerit.tasks.options.simulating import DemoOptions
from genomerit.tasks.outcome import REPORT, Results
from genomerit.tasks.run import running
from genomerit.tasks.simulate import Simulation, simulate

if TYPE_CHECKING:
    from genomerit.report.content import Page

_RECORDED, _CANDIDATES = 1200, 300
_HERD = {"preset": "livestock", "individuals": _RECORDED + _CANDIDATES, "generations": 5, "chromosomes": 5}
_TRAIT = {"qtl": 100, "heritability": 0.4, "haplotype_share": 0.25, "dominance": 0.1, "sex_effect": 1}
_MODELS: dict[str, dict[str, Any]] = {
    "gblup": {"terms": "additive,dominance,haplotype", "blocks": "4snp"},
    "bayes-cpi": {"method": "bayes-cpi"},
}


class _Demo(Simulation):
    """The herd, the candidates' true and estimated breeding values, and the accuracy of each fit."""

    def __init__(self, herd: Simulation, fits: dict[str, Fit], summary: dict[str, Any]) -> None:
        candidates, rows = herd.truth[["id", "breeding_value"]][_RECORDED:].copy(), []
        for name, own in fits.items():
            found = own.breeding_values[_RECORDED:]
            candidates[name] = found["breeding_value"]
            rows.append(
                (name, candidates[name].corr(candidates["breeding_value"]), np.sqrt(found["reliability"].mean()))
            )
        accuracies = pd.DataFrame(rows, columns=["method", "accuracy", "expected_accuracy"])
        super().__init__(herd.genotypes, herd.tables | {"candidates": candidates, "accuracy": accuracies}, summary)
        self._fits = fits

    def headlines(self) -> list[pd.DataFrame]:
        return [self.tables["accuracy"]]

    def page(self, chromosome: str | None = None) -> "Page":
        from genomerit.report.demo import page
        from genomerit.report.run import Run

        return page(Run(self.tables, self.summary), {name: own.page(chromosome) for name, own in self._fits.items()})

    def _reporting(self) -> tuple[bool, bool, bool]:
        return True, True, False


@DemoOptions.documents
def demo(**options: Any) -> Results:
    """Simulate a herd, evaluate it, and compare the breeding values of animals without records with the truth."""
    parsed = DemoOptions.parse(options)
    with running("demo", parsed) as summary:
        progress.say(f"Simulating {_RECORDED:,} recorded animals and {_CANDIDATES:,} candidates, heritability 0.4.")
        herd = simulate(**_HERD, **_TRAIT, markers=1000, seed=parsed.seed, quiet=True)
        herd.phenotypes.loc[_RECORDED:, "trait"] = np.nan
        shared = {"trait": "trait", "factor": "sex", "seed": parsed.seed, "quiet": True}
        progress.say("Evaluating them by GBLUP and by BayesCπ. A first run also compiles, which later ones need not.")
        fits = {name: fit(herd.genotypes, herd.phenotypes, **shared, **model) for name, model in _MODELS.items()}
        result = _Demo(herd, fits, summary).saved_to(parsed.out)
        for name, own in fits.items():
            own.saved_to(parsed.out and parsed.out / name)
        if parsed.out is not None:
            progress.say(f"Open {parsed.out / REPORT} in a browser.")
        return result
