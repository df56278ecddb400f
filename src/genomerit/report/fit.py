"""The report of `fit`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from genomerit.errors import some
from genomerit.model.problem import BREEDING_VALUE, GENETIC, MATERNAL, RESIDUAL, TOTAL, within
from genomerit.report import genome_figures, structures, value_figures
from genomerit.report.content import Chart, Column, Page, Section, Table
from genomerit.report.run import Run, file_name, listed, titled
from genomerit.report.tracks import Track, tracks_of

_TOP, _TOP_LOCI = 10, 5
_LOW_RELIABILITY = 0.2
_METHODS = {
    "gblup": "GBLUP",
    "bayes-a": "BayesA",
    "bayes-b": "BayesB",
    "bayes-cpi": "BayesCπ",
    "bayes-r": "BayesR",
    "bayes-ridge": "Bayesian ridge regression",
    "bayes-lasso": "Bayesian lasso",
}

Parts = list[str | Table | Chart]


def page(run: Run) -> Page:
    overview = pd.DataFrame([_overview_row(run, trait) for trait in run.traits])
    cautions = [*run.warnings, *(_doubts(overview) if len(overview) else ())]
    if run.unsettled:
        verdict = f"Do not select on these values yet: the fit of {some(run.unsettled)} stopped before it converged."
    elif not run.traits:
        verdict, cautions = "Nothing can be said of this fit.", ["Its summary.json is missing."]
    else:
        verdict = "The fit converged." + (
            " Read these notes before selecting." if cautions else " It raised no warnings."
        )
    model = {
        "Method": _method(run),
        "Genetic terms": listed(run.option("terms")),
        "Haplotype blocks": file_name(run.option("blocks")),
    }
    columns = [
        Column("Trait", "trait"),
        Column("Records", "records", ",.0f"),
        Column("Recorded individuals", "recorded", ",.0f"),
        Column("Candidates", "candidates", ",.0f"),
        Column("Heritability", "heritability", ".3f", "heritability_se"),
        Column("Candidates' mean reliability", "reliability", ".2f"),
        Column("Converged", "settled"),
    ]
    note = (
        "Candidates have no usable record. The heritability is that of all the genetic terms, ± its standard "
        "error. Reliabilities assume that the model is right; cross-validation tests that."
    )
    return Page(
        titled("Breeding values", list(run.traits)),
        run.trust(cautions),
        verdict,
        model | run.model_facts() | run.data_facts(),
        [Table.of("Traits", overview, columns, note), *structures.correlations(run), run.dropped()],
        [Section(trait, _trait_parts(run, trait)) for trait in run.traits],
        cautions,
    )


def _method(run: Run) -> str:
    method = str(_METHODS.get(run.option("method"), run.option("method") or ""))
    if not run.summary.get("single_step"):
        return "BLUP" if method == "GBLUP" and "markers" not in run.summary.get("counts", {}) else method
    return f"Single-step {method}"


def _overview_row(run: Run, trait: str) -> dict[Any, Any]:
    row: dict[Any, Any] = dict.fromkeys(("heritability", "heritability_se", "reliability"), np.nan)
    row |= {name: run.traits[trait].get(name) for name in ("records", "recorded", "candidates")}
    if len(variances := run.table("variances", trait)):
        row |= variances[variances["term"] == GENETIC].to_dict("records")[0]
    if len(values := run.table("breeding_values", trait)):
        row["reliability"] = values.loc[values["records"] == 0, _ranked_by(values)[1]].mean()
    return row | {"trait": trait, "settled": "no" if trait in run.unsettled else "yes"}


def _doubts(overview: pd.DataFrame) -> list[str]:
    weak = overview["heritability"] < 2 * overview["heritability_se"]
    doubts = {
        "The heritability of {} is within two standard errors of zero, so the ranking may be noise.": weak,
        f"The candidates' mean reliability for {{}} is below {_LOW_RELIABILITY}, so their ranking is rough.": (
            overview["reliability"] < _LOW_RELIABILITY
        ),
    }
    return [text.format(some(overview["trait"][own].tolist())) for text, own in doubts.items() if own.any()]


def _ranked_by(values: pd.DataFrame) -> tuple[str, str]:
    """A value and its reliability. Where nothing is inherited, only the total tells individuals apart."""
    inherited = values[BREEDING_VALUE].any() or not values[TOTAL].any()
    return (BREEDING_VALUE, "reliability") if inherited else (TOTAL, "total_reliability")


def _trait_parts(run: Run, trait: str) -> Parts:
    variances, values, trace = (run.table(name, trait) for name in ("variances", "breeding_values", "trace"))
    parts: Parts = []
    if len(variances):
        variances = _without_repeat(variances[~variances["term"].str.startswith(within(RESIDUAL, ""))])
        parts.append(_variances(variances, run.traits[trait].get("priors", {})))
    if len(variances) and len(values):
        caption = "Each term's share of the variance (bars: one and two standard errors), and the individuals' values."
        parts.append(
            Chart("estimates", caption, partial(value_figures.estimates, variances, values, *_ranked_by(values)))
        )
    if len(values):
        parts += _rankings(values, "the liability's units" if run.option("ordinal") else "the trait's units")
        parts.append(structures.environments(run, trait, *_ranked_by(values)))
    parts.append(structures.thresholds(run, trait))
    columns = [Column("Effect", "effect"), Column("Level", "level"), Column("Estimate", "estimate", "g", "se")]
    note = "A class's levels are differences from its first."
    parts.append(Table.of("Fixed effects", run.table("fixed_effects", trait), columns, note, folded=True))
    parts += _genome(run, trait)
    if len(trace):
        from genomerit.report.chains import chain_parts  # it loads the samplers

        terms = variances["term"].tolist() if len(variances) else [GENETIC, RESIDUAL]
        parts += chain_parts(trace, run.traits[trait], terms)
    return [part for part in parts if not isinstance(part, Table) or part.rows]


def _without_repeat(variances: pd.DataFrame) -> pd.DataFrame:
    """With one genetic term, the row for the sum of them says nothing new."""
    terms = variances.set_index("term")["variance"]
    return variances[variances["term"] != GENETIC] if terms.iloc[0] == terms[GENETIC] else variances


def _variances(variances: pd.DataFrame, priors: dict[str, dict[str, str]]) -> Table:
    columns = [
        Column("Term", "term"),
        Column("Heritability (share)", "heritability", ".3f", "heritability_se"),
        Column("Variance", "variance", "g", "se"),
        Column("Prior median", "prior_median", "g"),
        Column("Prior 2.5%", "prior_low", "g"),
        Column("Prior 97.5%", "prior_high", "g"),
    ]
    notes = ["The genetic row is the sum of the genetic terms."] * (GENETIC in variances["term"].tolist())
    if priors:
        notes.append("Posterior means ± standard deviations. Priors:")
        notes += [f"{term} {part}: {text}." for term, own in priors.items() for part, text in own.items()]
    return Table.of("Heritabilities", variances, columns, " ".join(notes))


def _rankings(values: pd.DataFrame, units: str) -> Parts:
    value, reliability = _ranked_by(values)
    columns = [Column("Rank", "rank", ",.0f"), Column("Individual", "id")]
    if value == BREEDING_VALUE:
        columns += [Column("Breeding value", value, "g"), Column("Reliability", reliability, ".2f")]
    if not values[TOTAL].equals(values[BREEDING_VALUE]):
        columns += [Column("Total genetic value", TOTAL, "g"), Column("Its reliability", "total_reliability", ".2f")]
    columns += [Column("Maternal value", MATERNAL, "g"), Column("Inbreeding", "inbreeding", ".3f")]
    parts: Parts = []
    merits, records = values[value].to_numpy(float), values["records"].to_numpy()
    for group, chosen in (("candidates", records == 0), ("individuals with records", records > 0)):
        rows = np.flatnonzero(chosen & ~np.isnan(merits))
        ranked = rows[np.argsort(-merits[rows], kind="stable")]
        ranks = np.arange(len(ranked)) + 1
        if len(ranked):
            note = f"Of {len(ranked):,}, in {units}. breeding_values.csv has them all."
            best = values.take(ranked[:_TOP]).assign(rank=ranks[:_TOP])
            parts.append(Table.of(f"Highest {group}", best, columns, note, folded=bool(parts)))
        if len(ranked) > _TOP:
            note = "These are the best if less of the trait is better."
            worst = values.take(ranked[::-1][:_TOP]).assign(rank=ranks[::-1][:_TOP])
            parts.append(Table.of(f"Lowest {group}", worst, columns, note, folded=True))
    return parts


def _genome(run: Run, trait: str) -> Parts:
    if not (tracks := tracks_of(*(run.table(name, trait) for name in ("markers", "blocks", "haplotypes")))):
        return []
    caption = "Effects and heritabilities along the genome. Linked loci share an effect, so a peak marks a region."
    if any(track.unit == "block" for track in tracks):
        caption += " A block's effect is the largest of its haplotypes'."
    parts: Parts = [Chart("manhattan", caption, partial(genome_figures.manhattan, tracks, run.chromosome))]
    if tracks[0].is_mapped():
        caption = (
            "Each chromosome in windows. Above its line, the sum of a window's heritabilities; below it, the size of "
            "the window's largest effect. Each term has its own scale."
        )
        parts.append(Chart("chromosomes", caption, partial(genome_figures.chromosome_graphs, tracks, run.chromosome)))
    return [*parts, _top_loci(tracks)]


def _top_loci(tracks: list[Track]) -> Table:
    tops = [track.top(_TOP_LOCI).assign(term=track.term) for track in tracks]
    top = pd.concat([own for own in tops if len(own)] or tops[:1])  # pandas 2 warns of empty parts
    columns = [
        Column("Term", "term"),
        Column("Marker or block", "name"),
        Column("Chromosome", "chromosome"),
        Column("Position", "position", ",.0f"),
        Column("Allele", "allele"),
        Column("Effect", "effect", "g"),
        Column("% of variance", "percent", "g"),
        Column("Inclusion", "inclusion", ".2f"),
    ]
    top["percent"] = 100 * top["heritability"]
    return Table.of("Loci that explain most", top, columns, "An additive effect is that of a copy of the allele.", True)
