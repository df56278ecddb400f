"""A model of each format version, fitted to a simulated herd, must give the scores that it gave when it was saved."""

from pathlib import Path

import pandas as pd
import pytest

import genomerit as gm
from genomerit.formats.saved.model_file import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"


def test_every_format_version_has_models():
    assert {own.name for own in SAVED.glob("v*")} == {f"v{version + 1}" for version in range(FORMAT_VERSION)}


@pytest.mark.parametrize("folder", sorted(SAVED.glob("v*/*")), ids=lambda own: f"{own.parent.name}-{own.name}")
def test_a_saved_model_still_gives_its_scores(folder):
    fit = gm.load(folder)
    scores = fit.predict(SAVED / "candidates.vcf", phenotypes=SAVED / "candidates.csv")
    assert fit.variances["variance"].notna().all()
    for name in ("breeding_values", "forecasts"):
        expected = pd.read_csv(folder / f"predicted_{name}.csv")
        pd.testing.assert_frame_equal(scores.tables[name][expected.columns], expected, check_dtype=False, atol=1e-4)
