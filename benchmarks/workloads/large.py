"""Additive GBLUP with REML on 100,000 × 50,000 from a bed, against one float64 syrk of that size."""

from benchmarks import harness, herds

SYRK_SHAPE = 8000, 4000


def add_arguments(parser):
    herds.add_size(parser, 100_000, 50_000)


def report(timing):
    """Rows for a fit by the iterative solver."""
    about, seconds = timing.summary["traits"]["trait"], timing.summary["seconds"]
    verdict = "converged" if about["converged"] else "not converged"
    harness.row("variances", f"{seconds['variances']:.0f} s", f"{about['iterations']} iterations, {verdict}")
    harness.row("values, reliabilities and effects", f"{seconds['predictions']:.0f} s")
    harness.row("passes over the genotypes", f"{about['passes']:,}", f"Monte Carlo SDs {about['monte_carlo']}")
    harness.row("whole", f"{timing.seconds:.0f} s", f"{timing.cpu_seconds:.0f} s of CPU, {timing.gigabytes:.2f} GB")


def run(arguments):
    def fit(individuals, markers):
        folder = herds.herd(individuals, markers, arguments.missing)
        files = folder / "genotypes.bed", folder / "phenotypes.csv"
        return harness.genomerit("fit", *files, "--trait", "trait", "--factor", "sex", "--solver", "iterative")

    fit(400, 2000)  # compiles the kernels
    ours = fit(arguments.individuals, arguments.markers)
    report(ours)
    rows, columns = SYRK_SHAPE
    syrk = harness.syrk_seconds(rows, columns) * (arguments.individuals / rows) ** 2 * arguments.markers / columns
    harness.row(f"S, one syrk, scaled from {rows:,} × {columns:,}", f"{syrk:.0f} s", f"{ours.seconds / syrk:.2f} S")
