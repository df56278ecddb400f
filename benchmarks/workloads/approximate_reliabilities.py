"""The approximate reliabilities of very large pedigree models, beside the exact ones of a smaller case."""

from dataclasses import replace

import numpy as np

from benchmarks import harness, programmes
from genomerit.model.problem import BREEDING_VALUE, MATERNAL, PERMANENT, RESIDUAL, Problem, RandomEffect
from genomerit.reml.equations.solver import EquationSolver
from genomerit.terms.coding import CodingSettings
from genomerit.terms.fixed import FixedCoding, Predictors
from genomerit.terms.genomic import learn_term
from genomerit.terms.pedigree import PedigreeTerm
from genomerit.terms.single_step import SingleStepTerm
from genomerit.terms.term import GroupTerm


def add_arguments(parser):
    parser.add_argument("--animals", type=int, default=20_000)
    parser.add_argument("--genotyped", type=int, default=1000)


def with_herd_sires(made, count):
    """The records of each herd-year are from a few males of the year before."""
    tree, rng, size = made.pedigree, np.random.default_rng(0), len(made.pedigree) // programmes.GENERATIONS
    animals, groups = tree.positions(made.records["id"].to_numpy()), made.records["herd_year"].to_numpy()
    males, sires = 2 * rng.integers(0, size // 2, (groups.max() + 1, count)), tree.sires.copy()
    sires[animals] = (animals // size - 1) * size + males[groups, rng.integers(0, count, len(animals))]
    return replace(tree, sires=sires)


def models(made):
    tree, records = made.pedigree, made.records
    anchors = tree.positions(made.genotypes.ids)
    positions = np.concatenate([anchors, np.setdiff1d(np.arange(len(tree)), anchors)])
    levels, animals = np.append(np.argsort(positions), -1), tree.positions(records["id"].to_numpy())
    plain = PedigreeTerm("additive", tree, positions)
    single = SingleStepTerm.learn(
        learn_term("additive", made.genotypes, CodingSettings(), "diagonal")[1], tree, positions
    )

    def problem(term, rows, *others, trait="trait"):
        own = records.iloc[rows]
        predictors = Predictors(len(own), {name: own[name].astype(str).to_numpy() for name in ("herd_year", "sex")}, {})
        coding, effects = FixedCoding.learn(predictors), (RandomEffect(term, levels[animals[rows]]), *others)
        design, weights = coding.design(predictors)[0], np.ones(len(own))
        return Problem(trait, own["trait"].to_numpy(), weights, design, coding.reporting(), effects, rows=rows)

    once, known = np.arange(len(records)), {"additive": 0.3, RESIDUAL: 0.7}
    thrice = np.tile(once, 3)
    permanent = RandomEffect(GroupTerm(PERMANENT, once), thrice)
    maternal = RandomEffect(plain, levels[tree.dams[animals]], MATERNAL, correlated_with="additive")
    joint = {"additive": [[0.3, 0.1], [0.1, 0.1]], RESIDUAL: [[0.7, 0.2], [0.2, 0.9]]}
    yield "pedigree", [problem(plain, once)], known
    for count in (5, 2, 1):
        served = PedigreeTerm("additive", with_herd_sires(made, count), positions)
        yield f"each herd-year's own sires: {count}", [problem(served, once)], known
    yield "repeated records", [problem(plain, thrice, permanent)], known | {PERMANENT: 0.2}
    nursed = known | {MATERNAL: 0.15, maternal.covariance_name: -0.05}
    yield "maternal", [problem(plain, once, maternal)], nursed
    reared = once[maternal.levels >= 0]
    own = replace(maternal, levels=maternal.levels[reared])
    dams = RandomEffect(GroupTerm("dam", np.arange(len(tree))), own.levels)
    yield "maternal, with --random dam", [problem(plain, reared, own, dams)], nursed | {"dam": 0.1}
    yield "single-step, maternal", [problem(single, once, replace(maternal, term=single))], nursed
    yield "single-step", [problem(single, once)], known
    yield "single-step, two traits", [problem(single, once), problem(single, once[::3], trait="other")], joint


def run(arguments):
    made = programmes.programme(arguments.animals, arguments.genotyped, 10_000)
    for label, problems, known in models(made):
        known = {name: np.atleast_2d(own) for name, own in known.items()}
        exact, rough = (EquationSolver(problems, False, own).estimate(known, None)[-1] for own in (True, False))
        count = arguments.genotyped
        parts = (
            {", genotyped": slice(count), ", others": slice(count, None)} if "single" in label else {"": slice(None)}
        )
        print(f"{label}: values within {abs(exact.effects['additive'] - rough.effects['additive']).max():.0e}")
        for name in {BREEDING_VALUE, MATERNAL} & set(exact.reliabilities):
            for part, chosen in parts.items():
                right, found = exact.reliabilities[name][chosen], rough.reliabilities[name][chosen]
                errors = found - right
                harness.row(
                    f"  {name}{part}",
                    f"r = {np.corrcoef(right, found)[0, 1]:.4f}",
                    f"mean {right.mean():.3f}, bias {errors.mean():+.3f}, largest error {abs(errors).max():.3f}",
                )
