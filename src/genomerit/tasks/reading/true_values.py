"""The `truth` option: a table of the true genetic values of a simulated population."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats
from genomerit.data.records import record_ids
from genomerit.errors import InputError, some
from genomerit.model.problem import BREEDING_VALUE, TOTAL
from genomerit.tasks.reading import inputs


@dataclass(frozen=True, eq=False)
class TrueValues:
    by_trait: dict[str, pd.DataFrame]
    source: str

    @classmethod
    def read(cls, given: inputs.TableSource, traits: tuple[str, ...]) -> Self:
        table = inputs.table_from(given, [BREEDING_VALUE])
        source = "the true values" if isinstance(given, pd.DataFrame) else table.source
        ids, by_trait = record_ids(table, "id" if "id" in table.names else None), {}
        columns = [BREEDING_VALUE, *({TOTAL} & set(table.names))]
        values = pd.DataFrame({name: table.numbers(name) for name in columns}, pd.Index(ids))
        if len(traits) > 1 and "trait" not in table.names:
            raise InputError(f"There are {len(traits)} traits, so {source} must have a column 'trait'. Add it.")
        for trait in traits:
            own = table.text("trait") == trait if "trait" in table.names else np.ones(len(ids), np.bool_)
            repeated = np.zeros_like(own)
            repeated[own] = values.index[own].duplicated()
            table.refuse(BREEDING_VALUE, repeated, "is a second true value for this individual. Keep one.")
            by_trait[trait] = values[own]
        return cls(by_trait, source)

    def of(self, trait: str, ids: Array) -> dict[str, Floats]:
        """By record, with NaN where there is none."""
        values = self.by_trait[trait].reindex(ids)
        lacking = values[BREEDING_VALUE].isna().to_numpy()
        if lacking.all():
            raise InputError(
                f"There is no true value of {trait!r} in {self.source} for any recorded individual, such as "
                f"{some(ids[:2])}. Check its id and trait columns."
            )
        progress.drop("individuals from the true accuracy", "no true value", np.unique(ids[lacking]), trait)
        return {name: values[name].to_numpy() for name in values.columns}
