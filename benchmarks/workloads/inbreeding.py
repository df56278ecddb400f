"""Inbreeding and the pedigree's inverse, at two sizes ten times apart."""

from benchmarks import harness, programmes


def add_arguments(parser):
    parser.add_argument("--animals", type=int, default=1_000_000)
    parser.add_argument("--family", type=int, default=100, help="a sire's offspring")


def run(arguments):
    def seconds(animals):
        fresh = [programmes.pedigree(animals, arguments.family) for _ in range(3)]
        return min(harness.seconds_of(lambda own=own: own.inverse) for own in fresh)

    small, large = seconds(arguments.animals // 10), seconds(arguments.animals)
    harness.row(f"{arguments.animals // 10:,} animals", f"{small:.3f} s")
    harness.row(f"{arguments.animals:,} animals", f"{large:.3f} s", f"{large / small:.1f} times as long")
