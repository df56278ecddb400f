import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit.report import genome_figures
from genomerit.report.content import number
from genomerit.report.tracks import Genome, Track, tracks_of


def points(axes):
    return np.concatenate([line.get_xydata() for line in axes.lines])


def test_the_manhattan_plot_puts_each_marker_in_its_place(gblup):
    markers = gblup.markers
    x = 100 * (markers["chromosome"].astype(int) - 1) + markers["position"].astype(float) / 1e6
    effects, heritabilities = gblup.figures()["manhattan"].axes[:2]
    for axes, y in ((effects, markers["additive"]), (heritabilities, 100 * markers["additive_heritability"])):
        assert_allclose(np.unique(points(axes), axis=0), np.column_stack([x, y]))
        assert axes.texts[0].get_text() == markers["marker"][y.abs().idxmax()]
    one = gblup.figures(chromosome="chr2")["manhattan"].axes[0]
    assert_allclose(np.unique(points(one), axis=0)[:, 1], markers.query("chromosome == '2'")["additive"])


def test_a_block_shows_its_largest_effect_with_its_sign(gblup):
    track = tracks_of(gblup.markers, gblup.blocks, gblup.haplotypes)[-1]
    largest = [max(gblup.haplotypes.query("block == @name")["effect"], key=abs) for name in gblup.blocks["block"]]
    assert_allclose(track.loci["effect"], largest)


def test_windows_sum_heritabilities_and_keep_the_largest_effect():
    rng = np.random.default_rng(0)
    loci = pd.DataFrame({"heritability": rng.random(500), "effect": rng.normal(size=500)})
    rows, windows, expected = rng.integers(-1, 3, 500), rng.uniform(0, 150, 500), np.zeros((2, 3, 150))
    for row, window, (heritability, effect) in zip(rows, windows.astype(int), loci.to_numpy(), strict=True):
        if row >= 0:
            expected[0, row, window] += heritability
            expected[1, row, window] = max(expected[1, row, window], abs(effect))
    assert_allclose(genome_figures.window_profiles(Track("additive", loci), rows, windows, 3), expected)


def test_chromosomes_are_in_natural_order_with_unplaced_markers_last():
    loci = pd.DataFrame({"chromosome": ["X", "10", "0", "2", "7", "2"], "position": [30, 20, 5, 10, None, 50]})
    genome = Genome.of([Track("additive", loci)])
    assert (genome.labels, genome.lengths.tolist()) == (["2", "10", "X", "?"], [50, 20, 30, 50])
    assert [own.tolist() for own in genome.places[0]] == [[2, 1, 3, 0, 3, 0], [30, 20, 25, 10, 50, 50]]


def test_the_chains_are_the_traits_own_with_their_burn_in_and_shrink_factor(bayes):
    line, _, shrink = bayes.figures(trait="trait2")["chains"].axes[:3]
    draws = bayes.trace.query("trait == 'trait2'").pivot(index="chain", columns="iteration")["additive_variance"]
    assert_allclose([own.get_ydata() for own in line.lines], draws)
    assert line.collections[0].get_paths()[0].vertices[:, 0].max() == bayes.summary["traits"]["trait2"]["burn_in"]
    n, within = draws.shape[1], draws.var(axis=1).mean()
    assert_allclose(shrink.lines[-1].get_xydata()[-1], [n, np.sqrt((n - 1) / n + draws.mean(axis=1).var() / within)])


def test_what_cannot_be_drawn_is_named(gblup, simulated, tmp_path):
    for call, complaint in (
        (lambda: gblup.figures(trait="trait"), "Did you mean 'trait1'"),
        (lambda: gblup.figures(chromosome=9), "no chromosome '9'"),
        (simulated.figures, "simulate have no report"),
        (lambda: gblup.write_report(tmp_path / "absent/report.html"), "could not be written"),
    ):
        with pytest.raises(gm.InputError, match=complaint):
            call()


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (-0.5, "−0.500"), (99.96, "100"), (12345.6, "12,346"), (2e-7, "2.00e−07"), (None, "")]
)
def test_numbers_keep_three_digits_in_any_unit(value, text):
    assert number(value) == text
