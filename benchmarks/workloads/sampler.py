"""An iteration of BayesA and BayesCπ on one core beside BGLR's, and two cores beside one."""

import os

from benchmarks import bglr, harness, herds

MODELS = {"bayes-a": "BayesA", "bayes-cpi": "BayesC"}


def add_arguments(parser):
    herds.add_size(parser, 1000, 50_000)
    parser.add_argument("--also-missing", type=float, nargs="*", default=[0.01, 0.1])
    parser.add_argument("--one-core-only", action="store_true")


def run(arguments):
    size = arguments.individuals, arguments.markers
    length = max(100, round(2e10 / size[0] / size[1]))

    def milliseconds(missing, *options, chains=1, threads=1):
        """From two lengths, so that what happens once a run cancels."""
        folder = herds.herd(*size, missing)
        files = folder / "genotypes.bed", folder / "phenotypes.csv"
        fixed = ("--trait", "trait", "--no-report", "--burn-in", 0, "--chains", chains, "--threads", threads, *options)
        runs = [harness.genomerit("fit", *files, *fixed, "--samples", chains * own) for own in (50, 50 + length)]
        short, long = (own.summary["seconds"]["sampling"] for own in runs)
        return 1000 * (long - short) / length / chains

    milliseconds(0.0, "--method", "bayes-b")  # compiles
    models = [("bayes-a", None), ("bayes-cpi", None), ("bayes-cpi", 0.99), ("bayes-cpi", 0.5)]
    named = [(MODELS[method], share) for method, share in models]
    theirs = bglr.milliseconds(herds.herd(*size), named, length // 8) if harness.peer("Rscript") else {}
    cases = [(*model, 0.0) for model in models]
    cases += [(method, None, missing) for missing in arguments.also_missing for method in MODELS]
    for method, share, missing in cases:
        options = ("--null-share", share) if share else ()
        ours, peer = milliseconds(missing, "--method", method, *options), theirs.get((MODELS[method], share))
        against = f"BGLR {peer:.1f} ms: {peer / ours:.1f} times as fast" if peer else ""
        harness.row(f"{method} {' '.join(map(str, options))}, {missing:.0%} missing", f"{ours:.2f} ms", against)
    if (os.cpu_count() or 1) > 1 and not arguments.one_core_only:
        one, two = (milliseconds(0.0, "--method", "bayes-cpi", chains=4, threads=own) for own in (1, 2))
        harness.row("bayes-cpi, four chains, two cores", f"{two:.2f} ms", f"{one / two:.2f} times one core")
