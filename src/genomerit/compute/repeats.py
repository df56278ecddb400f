"""Numbering the distinct texts of a long column."""

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Indexes


def by_identity(objects: Array) -> tuple[Indexes, Array]:
    """Codes into the distinct objects, some of which may be equal.

    A column that repeats a text mostly repeats the object, and an address is ten times as quick to hash as a text.
    """
    codes, addresses = pd.factorize(np.frombuffer(objects.tobytes(), np.intp), size_hint=1024)
    places = np.empty(len(addresses), np.intp)
    places[codes] = np.arange(len(codes))
    return codes, objects[places]


def factorized(column: "pd.Series[str]") -> tuple[Indexes, Array]:
    """As `pd.factorize`: codes into the distinct values, in the order of their first sight, and −1 for missing ones."""
    codes, objects = by_identity(np.asarray(column, object))
    merged, values = pd.factorize(objects)
    return merged[codes], values
