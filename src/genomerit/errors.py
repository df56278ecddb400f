"""The one error that users are meant to see, and the phrases its messages share."""

import difflib
from collections.abc import Collection, Iterable
from itertools import islice


class InputError(ValueError):
    """A fault in the user's files or options. The message names the place and the remedy."""


def some(names: Collection[object], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(repr(str(name)) for name in islice(names, limit))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"The choices are {some(by_lower_case.values(), 20)}."


def how_to_install(extra: str) -> str:
    """By path, since genomerit is not on PyPI, and in the quotes that every shell takes."""
    return f'In a clone of genomerit, run: pip install ".[{extra}]"'
