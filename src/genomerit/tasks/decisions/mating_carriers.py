"""Who carries the harmful alleles that `mate` is told of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from genomerit import progress
from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import find_markers
from genomerit.errors import InputError, some
from genomerit.tasks.decisions.mating_parents import Parents

_DOUBTFUL_FREQUENCY = 0.4


@dataclass(frozen=True, eq=False)
class Carriers:
    labels: list[str]
    copies: Floats
    """(candidates, markers) copies of the harmful allele. NaN without a call."""

    @classmethod
    def at(cls, named: Sequence[str], parents: Parents) -> Self:
        found = [_copies(own, parents) for own in named]
        copies = np.array([own for _, own in found]).reshape(len(found), len(parents.ids)).T
        return cls([label for label, _ in found], copies)

    def barred(self, first: Indexes, second: Indexes) -> Mask:
        """Between each of some candidates and each of some others: two carriers, or a carrier and one that may be."""
        carrier, possible = self.copies >= 0.5, ~(self.copies < 0.5)
        one, other = np.hstack([carrier[first], possible[first]]), np.hstack([possible[second], carrier[second]])
        return np.asarray(one.astype(np.float32) @ other.T.astype(np.float32) > 0)

    def listed(self) -> list[str]:
        """What each candidate carries. A question mark follows what it was not tested for."""
        return [
            "; ".join(label + "?" * int(np.isnan(n)) for label, n in zip(self.labels, own, strict=True) if not n < 0.5)
            for own in self.copies
        ]


def _copies(named: str, parents: Parents) -> tuple[str, Floats]:
    """From the model's markers, or else from those of --genotypes, since filters often remove rare alleles."""
    name, _, allele = named.rpartition("=") if "=" in named else (named, "", "")
    fitted = parents.observed and (not parents.file or (parents.model.markers["marker"] == name).any())
    if not (sources := parents.observed if fitted else [parents.file] if parents.file else []):
        raise InputError("--carriers needs genotypes, and the fit has none of these candidates. Add --genotypes.")
    try:
        column = find_markers(sources[0].markers, [name], "The fit" if fitted else sources[0].source)
    except InputError as error:
        raise InputError(f"{error} If a filter removed it, give the unfiltered file as --genotypes.") from None
    marker = sources[0].take_markers(column)
    counted, label = _harmful(
        marker, allele, (parents.model.frequencies[column] if fitted else marker.frequencies())[0]
    )
    dosages = np.full(len(parents.ids), np.nan)
    for source in sources:
        own = np.append(source.dosages(column)[:, 0], np.nan)[parents.rows_in(source)]
        dosages = np.where(np.isnan(dosages), own, dosages)
    copies = dosages if counted else marker.ploidy - dosages
    progress.say(f"Carriers of {label}: {np.sum(copies >= 0.5):,} of the {len(copies):,} candidates.")
    if (unknown := np.isnan(copies)).any():
        progress.warn(
            f"Candidates without a call at {name}: {unknown.sum():,}, {some(parents.ids[unknown], 3)}. "
            "They are kept from known carriers, but not from each other."
        )
    return label, copies


def _harmful(marker: Genotypes, allele: str, frequency: float) -> tuple[bool, str]:
    """Whether it is the counted allele, and its label."""
    name, *alleles = marker.markers.iloc[0][["marker", "allele", "other_allele"]]
    spellings = [own.upper() for own in alleles]
    if not allele:
        counted = not frequency > 0.5
        if min(frequency, 1 - frequency) > _DOUBTFUL_FREQUENCY:
            progress.warn(f"Both alleles of {name} are common, and the rarer is taken as harmful. Say {name}=ALLELE.")
    elif allele.upper() in spellings:
        counted = allele.upper() == spellings[0]
    elif spellings.count("") == 1 and frequency in (0, 1):  # nobody carries it, so the file could not name it
        counted = not spellings[0]
    else:
        known = (
            f"its alleles are {some(alleles)}" if any(alleles) else "its alleles have no names: give the marker alone"
        )
        raise InputError(f"--carriers names the allele {allele!r} of {name}, but {known}.")
    spelt = allele or alleles[0 if counted else 1]
    return counted, f"{name}={spelt}" if spelt else name
