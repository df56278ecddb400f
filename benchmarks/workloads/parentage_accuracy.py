"""`parentage` on half-sib families with 5% wrong sires: true parents excluded, and true sires found."""

import pandas as pd

from benchmarks.families import Case

CASES = {
    "10,000 markers": Case(),
    "no dams, no sexes": Case(dams=False, sexes=False),
    "2% errors, 10% missing": Case(errors=0.02, missing=0.1),
    "5 chromosomes, Ne 20": Case(markers=2500, chromosomes=5, effective_size=20),
    "500 markers": Case(markers=500),
    "500 markers, no dams": Case(markers=500, dams=False),
    "200 markers": Case(markers=200),
    "100 markers": Case(markers=100),
    "100 markers, no dams": Case(markers=100, dams=False),
}


def add_arguments(parser):
    parser.add_argument("--replicates", type=int, default=5)


def run(arguments):
    seeds = range(arguments.replicates)
    sums = {name: pd.DataFrame(map(case.scored, seeds)).sum() for name, case in CASES.items()}
    print(pd.DataFrame(sums).T.to_string())
