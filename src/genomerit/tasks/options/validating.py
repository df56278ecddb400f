"""Options for cross-validation."""

from typing import Any

from genomerit.tasks.options.base import alternatives, as_given, option, whole
from genomerit.tasks.options.fitting import METHODS, FitOptions

USUAL_FOLDS, USUAL_REPEATS = 5, 10


class ValidateOptions(FitOptions):
    terms: Any = option(
        ("additive",),
        alternatives,
        "A,B",
        "A model's terms, as in `fit`. Repeat it to compare. `all` is every mix of additive, dominance and haplotype.",
    )
    method: Any = option(("gblup",), alternatives, "NAME", f"{', '.join(METHODS)}. Repeat it to compare.")
    blocks: Any = option((), alternatives, "RULE", "Haplotype blocks: 4snp, 500kb, ld or a file. Repeat it to compare.")
    folds: int | None = option(None, whole(2), "N", f"The number of random folds. Default: {USUAL_FOLDS}.")
    repeats: int | None = option(None, whole(1), "N", f"How often the folds are drawn. Default: {USUAL_REPEATS}.")
    fold_column: str | None = option(None, str, "COLUMN", "Use the folds that this column gives.")
    group_column: str | None = option(None, str, "COLUMN", "Keep each of this column's groups within one fold.")
    forward: str | None = option(None, str, "COLUMN:VALUE", "Train below this number or date, and test from it on.")
    truth: Any = option(None, as_given, "FILE", "True values: id, breeding_value, and optionally total and trait.")
    resume: bool = option(False, bool, "", "Refuse to start afresh if the saved folds are from other data or options.")
