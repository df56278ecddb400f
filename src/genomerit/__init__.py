"""Breeding values from genotypes and records.

>>> import genomerit as gm
>>> fit = gm.fit("herd.vcf.gz", "records.csv", trait="weight", factor="sex")  # doctest: +SKIP
>>> fit.breeding_values  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from genomerit.errors import InputError
from genomerit.version import __version__

if TYPE_CHECKING:
    from genomerit.data.genotypes import Genotypes as Genotypes
    from genomerit.tasks.blocks import blocks as blocks
    from genomerit.tasks.convert import convert as convert
    from genomerit.tasks.demo import demo as demo
    from genomerit.tasks.fit import Fit as Fit
    from genomerit.tasks.fit import fit as fit
    from genomerit.tasks.fit import load as load
    from genomerit.tasks.gvchap import gvchap as gvchap
    from genomerit.tasks.mate import mate as mate
    from genomerit.tasks.merge import merge as merge
    from genomerit.tasks.outcome import Results as Results
    from genomerit.tasks.parentage import parentage as parentage
    from genomerit.tasks.phase import phase as phase
    from genomerit.tasks.predict import predict as predict
    from genomerit.tasks.qc import qc as qc
    from genomerit.tasks.rank import rank as rank
    from genomerit.tasks.reading.inputs import read_genotypes as read_genotypes
    from genomerit.tasks.relationship import Relationships as Relationships
    from genomerit.tasks.relationship import relationship as relationship
    from genomerit.tasks.simulate import simulate as simulate
    from genomerit.tasks.validate import validate as validate

# Each name is imported on first use, so that the command starts without numpy, pandas or numba.
_HOMES = {
    "Fit": "tasks.fit",
    "Genotypes": "data.genotypes",
    "Relationships": "tasks.relationship",
    "Results": "tasks.outcome",
    "blocks": "tasks.blocks",
    "convert": "tasks.convert",
    "demo": "tasks.demo",
    "fit": "tasks.fit",
    "gvchap": "tasks.gvchap",
    "load": "tasks.fit",
    "mate": "tasks.mate",
    "parentage": "tasks.parentage",
    "merge": "tasks.merge",
    "phase": "tasks.phase",
    "qc": "tasks.qc",
    "predict": "tasks.predict",
    "rank": "tasks.rank",
    "read_genotypes": "tasks.reading.inputs",
    "relationship": "tasks.relationship",
    "simulate": "tasks.simulate",
    "validate": "tasks.validate",
}

__all__ = ["InputError", "__version__"]
__all__.extend(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "sklearn":  # it needs scikit-learn, which is optional
        return import_module("genomerit.sklearn")
    if name not in _HOMES:
        raise AttributeError(f"module 'genomerit' has no attribute {name!r}")
    return getattr(import_module(f"genomerit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
