"""An estimate as the tables of GVCHAP, GVCBLUP and EPIHAP: their columns, signs and scales."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from genomerit.compute.arrays import Array, Floats, Indexes, offsets_of, ratio
from genomerit.compute.linear.aliasing import aliasing, complete_null
from genomerit.data.blocks import Blocks
from genomerit.model.estimate import Estimate
from genomerit.model.problem import RESIDUAL, TOTAL, Problem
from genomerit.terms.fixed import Predictors
from genomerit.terms.term import GenomicTerm

LETTERS = {"additive": "A", "dominance": "D", "haplotype": "AH", RESIDUAL: "E", TOTAL: "G"}
_SIGNS = {"additive": -1, "dominance": 1}  # their additive coding is 2q − x


def iterations(problem: Problem, estimate: Estimate) -> pd.DataFrame:
    """Each variance after each iteration, and how far it moved. Known variances make one row."""
    names = problem.variance_names
    path = estimate.diagnostics.get("path") or [[estimate.variances[name].variance for name in names]] * 2
    columns = {"Iteration": np.arange(1, len(path))}
    for name, own in zip(names, np.array(path).T, strict=True):
        columns |= {f"V{LETTERS[name]}": own[1:], f"Tolerance_V{LETTERS[name]}": abs(np.diff(own))}
    return pd.DataFrame(columns)


def gblup(ids: Array, problem: Problem, estimate: Estimate) -> pd.DataFrame:
    values = {term.name: term.values(estimate.effects[term.name]) for term in problem.genetic_terms}
    columns = {"ID": ids}
    for name, own in (values | {TOTAL: np.sum(list(values.values()), axis=0)}).items():
        columns[f"GBLUP_{LETTERS[name]}"] = own
        if estimate.reliabilities:
            columns[f"Reliability_{LETTERS[name]}"] = estimate.reliabilities[name]
    recorded = np.bincount(problem.effects[0].levels, minlength=len(ids)) > 0
    return pd.DataFrame(columns | {"Train./Valid.": np.where(recorded, "T", "V")})


def fixed_effects(predictors: Predictors, solution: pd.DataFrame) -> pd.DataFrame:
    """The shortest b for a design with every level, in order of appearance, and uncentred covariables.

    That is any `solution` (effect, level, estimate; intercept first) less its part in the design's null space.
    """
    known = solution.iloc[1:].fillna(0).set_index(["effect", "level"])["estimate"]
    rows, b = [(0, "mu", 1)], [solution["estimate"].iloc[0]]
    parts = [sparse.csr_array(np.ones((predictors.size, 1)))]
    for number, (name, cells) in enumerate(predictors.factors.items(), 1):
        codes, levels = pd.factorize(cells)
        rows += [(number, level, k) for k, level in enumerate(levels)]
        b += known.loc[[(name, level) for level in levels]].tolist()
        parts.append(sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes))))
    centres = np.zeros(len(b) + len(predictors.covariates))
    for number, (name, values) in enumerate(predictors.covariates.items(), len(predictors.factors) + 1):
        centres[len(b)] = np.median(values)
        parts.append(sparse.csr_array((values - centres[len(b)])[:, None]))
        rows.append((number, "Covariable", 1))
        b += known.loc[[(name, "")]].tolist()
    shortest = np.array(b) - _null_part(parts, centres, np.array(b))
    return pd.DataFrame(rows, columns=["Fixed_effect", "Level_name", "Level"]).assign(Value=shortest)


def _null_part(parts: list[sparse.csr_array], centres: Floats, b: Floats) -> Floats:
    """The null space is found on centred columns, where a covariable's origin cannot blur it."""
    centred, ends = sparse.hstack(parts), offsets_of(np.array([own.shape[1] for own in parts]))
    gram = sparse.csr_array(centred.T @ centred)
    if (kept := aliasing(gram, list(map(slice, ends, ends[1:])))[0]).all():
        return np.zeros(len(b))
    null = np.zeros((len(b), int(np.sum(~kept))))
    null[~kept] = np.eye(null.shape[1])
    complete_null(gram, kept, null)
    null[0] -= centres @ null
    basis = linalg.qr(null, mode="economic")[0]
    return np.asarray(basis @ (basis.T @ b))


def _standard_scores(values: Floats) -> Floats:
    return ratio(values - values.mean(), float(values.std(ddof=1)) if len(values) > 1 else 0)


def _places(markers: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    return markers.replace({"chromosome": {"": "0"}})[list(headings)].rename(columns=headings)


def snp_effects(markers: pd.DataFrame, terms: Sequence[GenomicTerm], estimate: Estimate, epihap: bool) -> pd.DataFrame:
    """Effects are those of W/√k. The columns are GVCBLUP's or EPIHAP's, where '2' marks an absolute value."""
    fitted = {LETTERS[term.name]: term for term in terms if term.name in _SIGNS}
    effects = {
        letter: _SIGNS[term.name] * estimate.effects[term.name] * np.sqrt(term.divisor)
        for letter, term in fitted.items()
    }
    effects |= {f"{letter}2": abs(own) for letter, own in effects.items()}
    parts = {letter: estimate.column_heritabilities(term.name) for letter, term in fitted.items()}
    total = np.sum(list(parts.values()), axis=0)
    if not epihap:
        shares = {f"h2_mrk_{letter}": own for letter, own in parts.items()} | {"H2_mrk": total}
        columns = {f"Effect_{name}": own for name, own in effects.items()} | shares
        columns |= {f"{name}(%)": 100 * own for name, own in shares.items()}
        with np.errstate(divide="ignore"):
            columns |= {f"log10_{name}": np.log10(own) for name, own in shares.items()}
        return _places(markers, {"marker": "SNPID", "chromosome": "Chr", "position": "Position"}).assign(**columns)

    def with_multiples(named: Mapping[str, Floats]) -> dict[str, Floats]:
        pairs = ({name: own, f"m_{name.replace('Effect', 'effect')}": own * len(own)} for name, own in named.items())
        return {name: own for pair in pairs for name, own in pair.items()}

    plain = {f"Effect_{name}": own for name, own in effects.items()}
    plain |= {f"h2_mrk_{letter}": own for letter, own in parts.items()}
    scores = {f"h2_mrk_norm_{letter}": _standard_scores(own) for letter, own in parts.items()}
    scores["H2_mrk_norm"] = _standard_scores(total)
    places = _places(markers, {"chromosome": "Chr", "marker": "SNP", "position": "Pos"})
    return places.assign(**with_multiples(plain), H2_mrk=total, **with_multiples(scores))


def block_heritabilities(estimate: Estimate, offsets: Indexes) -> pd.DataFrame:
    """`offsets` are where each block's feature columns start."""
    shares = np.add.reduceat(estimate.column_heritabilities("haplotype"), offsets[:-1])
    return pd.DataFrame({"HAPID": range(len(shares)), "h2_hap_AH": shares, "h2_hap_std_AH": _standard_scores(shares)})


def merged(markers: pd.DataFrame, snps: pd.DataFrame | None, blocks: Blocks, by_block: pd.DataFrame) -> pd.DataFrame:
    """Each SNP with the values of its block, or 0 outside any. A SNP in several blocks has a row for each."""
    table = _places(markers, {"marker": "SNPID", "chromosome": "Chr", "position": "Position"})
    table = table if snps is None else table.join(snps.iloc[:, 3:])
    values = by_block.iloc[np.repeat(np.arange(len(blocks)), blocks.sizes), 1:].set_axis(blocks.members)
    return table.join(values).fillna(0).reset_index(drop=True)
