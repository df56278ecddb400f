"""Manhattan plots and chromosome graphs, as in Figure 4 of Prakapenka et al. (2020)."""

import numpy as np

from genomerit.compute.arrays import Floats, Indexes, sums_at
from genomerit.report.drawing import marks
from genomerit.report.drawing.plot import (
    BLUE,
    GREY,
    ORANGE,
    PALE_BLUE,
    Axis,
    Mark,
    Note,
    Panel,
    Plot,
    plain,
    text_width,
)
from genomerit.report.tracks import UNPLACED, Genome, Track

_MEASURES = {"effect": ("Trait units", 1), "heritability": ("% of variance", 100), "inclusion": ("Probability", 1)}
_MEGABASE = 1e6
_MOST_CHROMOSOMES, _WINDOWS = 40, 150
_GENOME_WIDTH = 700  # points, generously


def manhattan(tracks: list[Track], chromosome: str | None = None) -> Plot:
    genome = Genome.of(tracks, chromosome)
    unit = _MEGABASE if genome.mapped else 1
    lengths = genome.lengths / unit
    starts, along, panels = np.cumsum(lengths) - lengths, _genome_axis(genome, lengths), []
    for track, (chromosomes, positions) in zip(tracks, genome.places, strict=True):
        x = np.where(chromosomes < 0, np.nan, starts[chromosomes] + positions / unit)
        for measure, (label, factor) in _MEASURES.items():
            if measure in track.loci and track.loci[measure].notna().any():
                dots, notes = _loci(track, x, factor * track.loci[measure].to_numpy(float), chromosomes)
                title = f"{track.term.capitalize()} {measure}, by {track.unit}"
                panels.append(Panel(dots, along._replace(label=""), Axis(label), title, notes))
    panels[-1] = panels[-1]._replace(x=along)
    return Plot([[own] for own in panels], 122 if len(panels) < 4 else 86, gaps=(0, 40), ticks=4)


def _genome_axis(genome: Genome, lengths: Floats) -> Axis:
    """A chromosome is named if there is room under it."""
    limits = (-0.005 * lengths.sum(), 1.005 * lengths.sum())
    if not genome.mapped:
        return Axis("Order in the file (there is no map)", limits)
    if len(lengths) == 1:
        return Axis(f"Chromosome {plain(genome.labels[0])} (Mb)", limits)
    middles, rooms = np.cumsum(lengths) - lengths / 2, _GENOME_WIDTH * lengths / lengths.sum()
    names = [(k, plain(genome.labels[k], 12)) for k in np.flatnonzero(rooms > text_width("1"))]
    return Axis("Chromosome", limits, [(middles[k], name) for k, name in names if rooms[k] > text_width(name)])


def _loci(track: Track, x: Floats, y: Floats, chromosomes: Indexes) -> tuple[list[Mark], list[Note]]:
    """Chromosomes alternate in colour, and the peak is named."""
    points = marks.thinned(x, y, (700, 120))
    even = chromosomes[points] % 2 == 0
    dots = [Mark("dots", x[own], y[own], hue, 2.6) for own, hue in ((points[even], BLUE), (points[~even], PALE_BLUE))]
    if not y[points].any():
        return dots, []
    peak = int(np.argmax(np.where(np.isfinite(x + y), abs(y), 0)))
    name = Note(x[peak], y[peak], plain(track.loci["name"].iloc[peak]))
    return [*dots, Mark("dots", x[[peak]], y[[peak]], ORANGE, 4.5)], [name]


def chromosome_graphs(tracks: list[Track], chromosome: str | None = None) -> Plot:
    """A line for each chromosome. Above it, each window's heritability; below it, the window's largest effect."""
    genome = Genome.of(tracks, chromosome)
    lengths = np.where(np.array(genome.labels) == UNPLACED, 0, genome.lengths)
    shown = np.sort(np.argsort(-lengths, kind="stable")[: min(_MOST_CHROMOSOMES, np.count_nonzero(lengths))])
    row_of = np.full(len(lengths) + 1, -1)
    row_of[shown] = rows = np.arange(len(shown))
    window, ends = lengths.max() / _WINDOWS, lengths[shown] / _MEGABASE
    edges = np.arange(_WINDOWS + 1) * window / _MEGABASE
    lines = Mark("line", marks.broken(np.outer(ends, [0, 1])), marks.broken(np.outer(rows, [1, 1])), GREY, 0.5)
    along, down, panels = Axis("Position (Mb)", (0, ends.max())), Axis("", (len(shown) - 0.6, -0.7), ()), []
    for track, (chromosomes, positions) in zip(tracks, genome.places, strict=True):
        heritabilities, effects = window_profiles(track, row_of[chromosomes], positions / window, len(shown))
        profiles = [_profiles(edges, heritabilities, -0.62, BLUE), _profiles(edges, effects, 0.3, PALE_BLUE), lines]
        title = f"{track.term.capitalize()}: at most {100 * heritabilities.max():.2g}% in {edges[1]:.2g} Mb"
        panels.append(Panel(profiles, along, down, title))
    label = "Chromosome" if len(shown) == np.count_nonzero(lengths) else "The longest chromosomes"
    names = [(row, plain(genome.labels[k], 8)) for row, k in enumerate(shown)]
    panels[0] = panels[0]._replace(y=down._replace(label=label, names=names))
    return Plot([panels], max(108, len(shown) * (36 if len(shown) < 10 else 20)), gaps=(22, 0))


def window_profiles(track: Track, rows: Indexes, windows: Floats, count: int) -> tuple[Floats, Floats]:
    """(rows, windows) sums of heritabilities and largest sizes of effects, over the loci whose row is not −1."""
    kept = rows >= 0
    places = rows[kept] * _WINDOWS + np.minimum(windows[kept].astype(np.intp), _WINDOWS - 1)
    heritabilities, effects = (
        np.nan_to_num(track.loci[own].to_numpy(float)[kept]) for own in ("heritability", "effect")
    )
    largest = np.zeros(count * _WINDOWS)
    np.maximum.at(largest, places, abs(effects))
    return sums_at(places, heritabilities, len(largest)).reshape(count, -1), largest.reshape(count, -1)


def _profiles(edges: Floats, values: Floats, reach: float, colour: str) -> Mark:
    """Each row's values as steps, on one scale: the largest is `reach` rows from its line."""
    x, y = np.stack([marks.steps(edges, own) for own in values * (reach / (values.max() or 1))], axis=1)
    return Mark("area", marks.broken(x), marks.broken(y + np.arange(len(y))[:, None]), colour)
