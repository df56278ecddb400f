"""A coding turns genotypes into a term's features. It is learnt once, then frozen for all later candidates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from genomerit.compute.features.base import Features
from genomerit.data.blocks import Rule
from genomerit.data.genotypes import Genotypes


@dataclass(frozen=True)
class CodingSettings:
    blocks: Rule | None = None
    sex_chromosomes: tuple[str, ...] = ()
    bandwidth: float = 1.0


class Coding(ABC):
    name: ClassVar[str]
    heritable: ClassVar[bool]

    @classmethod
    @abstractmethod
    def learn(cls, genotypes: Genotypes, settings: CodingSettings) -> tuple[Self, Features]:
        """The coding that these genotypes define, and their own features."""

    @abstractmethod
    def features(self, genotypes: Genotypes) -> Features:
        """For any genotypes on the markers and counted alleles that the coding was learnt from."""

    @abstractmethod
    def expected_square(self) -> float:
        """The expected diagonal of WWᵀ under Hardy-Weinberg proportions: VanRaden's divisor."""

    @abstractmethod
    def saved(self) -> dict[str, Any]:
        """Arrays, lists and numbers for the model file. Their names are part of its format."""

    @classmethod
    @abstractmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self: ...
