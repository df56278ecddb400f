"""The saved model. Every name written here is part of the format; a change needs a new version and a migration.

model.json          the format version, and a description for people
model.npz           markers, codings, effects and variances: enough for breeding values and forecasts
model.training.npz  the training individuals' genotypes and pedigree, and who was recorded: for imputing, reliabilities,
                    kernels, and scoring through relatives, which also takes the records themselves
"""

import json
import uuid
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genomerit.data.cohort import Cohort
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import marker_table
from genomerit.data.pedigree import Pedigree
from genomerit.errors import InputError
from genomerit.formats.archive import read_archive, write_archive
from genomerit.formats.saved.model_upgrades import upgraded_effects, upgraded_training
from genomerit.model.estimate import EffectDraws
from genomerit.model.fitted import FittedModel, FixedMarkers, Training, TraitModel
from genomerit.model.layout import RecordLayout
from genomerit.model.problem import Environments
from genomerit.model.scores import Scores
from genomerit.terms.fixed import FixedCoding
from genomerit.terms.genomic import coding_from_saved
from genomerit.terms.single_step import Tuning
from genomerit.version import __version__

FORMAT_VERSION = 2
DESCRIPTION, EFFECTS, TRAINING = "model.json", "model.npz", "model.training.npz"


def write_model(model: FittedModel, folder: Path) -> None:
    stamp = uuid.uuid4().hex  # ties the three files together
    description = {
        "format_version": FORMAT_VERSION,
        "written_by": f"genomerit {__version__}",
        "stamp": stamp,
        "method": model.method,
        "terms": list(model.terms),
        "traits": list(model.traits),
    }
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1) + "\n")
    effects = {
        "stamp": stamp,
        "method": model.method,
        "scale": model.scale,
        "markers": {name: column.to_numpy() for name, column in model.markers.items()},
        "frequencies": model.frequencies,
        "typical_calls": model.typical_calls,
        "terms": {name: own.saved() for name, own in model.codings.items()},
        "heritable": model.terms,
        "tuning": model.tuning and asdict(model.tuning),
        "parent_groups": model.parent_groups,
        "environment": model.environment,
        "maternal": model.maternal,
        "covariances": model.covariances,
        "diagonals": model.diagonals,
        "fixed_markers": {"indexes": model.fixed_markers.indexes, "means": model.fixed_markers.means},
        "traits": {name: _trait_entry(trait) for name, trait in model.traits.items()},
    }
    write_archive(effects, folder / EFFECTS)
    if training := model.training():
        private = {
            "stamp": stamp,
            "genotypes": training.genotypes and training.genotypes.saved(),
            "pedigree": training.pedigree and training.pedigree.saved(),
            "ungenotyped": training.cohort.ids[training.cohort.genotyped :],
            "records": training.records,
            "sketches": training.sketches,
            "maternal": training.maternal,
            "traits": {name: _layout_entry(layout) for name, layout in training.layouts.items()},
        }
        write_archive(private, folder / TRAINING)


def read_model(folder: Path) -> FittedModel:
    try:
        description = json.loads((folder / DESCRIPTION).read_text())
        version, stamp = int(description["format_version"]), description["stamp"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} has no readable {DESCRIPTION}. Give a folder that `genomerit fit` wrote.") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"The model in {folder} has format version {version}, from {description.get('written_by')}. This is "
            f"genomerit {__version__}, which reads up to version {FORMAT_VERSION}. Upgrade genomerit."
        )
    saved = upgraded_effects(_read_part(folder / EFFECTS, stamp), version)
    markers = pd.DataFrame(saved["markers"]) if len(saved["frequencies"]) else marker_table(())
    return FittedModel(
        method=saved["method"],
        scale=saved["scale"],
        markers=markers,
        frequencies=saved["frequencies"],
        typical_calls=saved["typical_calls"],
        terms=saved["heritable"],
        codings={name: coding_from_saved(name, own) for name, own in saved["terms"].items()},
        fixed_markers=FixedMarkers(saved["fixed_markers"]["indexes"], saved["fixed_markers"]["means"]),
        traits={name: _trait(entry) for name, entry in saved["traits"].items()},
        training=cache(partial(_read_training, (folder / TRAINING).absolute(), stamp, version, markers)),
        tuning=saved["tuning"] and Tuning(**saved["tuning"]),
        parent_groups=tuple(saved["parent_groups"]),
        environment=saved["environment"],
        maternal=saved["maternal"],
        covariances=saved["covariances"],
        diagonals=saved["diagonals"],
    )


def _read_part(path: Path, stamp: str) -> dict[str, Any]:
    saved = read_archive(path)
    if saved.get("stamp") != stamp:
        raise InputError(f"{path} is not from the same fit as the {DESCRIPTION} beside it. Copy the folder again.")
    return saved


def _read_training(path: Path, stamp: str, version: int, markers: pd.DataFrame) -> Training | None:
    if not path.exists():
        return None
    saved = upgraded_training(_read_part(path, stamp), version)
    genotypes = saved["genotypes"] and Genotypes.from_saved(saved["genotypes"], markers, str(path))
    ids = np.array([*(genotypes.ids if genotypes else ()), *saved["ungenotyped"]], object)
    cohort = Cohort(ids, str(path), genotypes, saved["pedigree"] and Pedigree.from_saved(saved["pedigree"]))
    layouts = {name: _layout(entry) for name, entry in saved["traits"].items()}
    return Training(cohort, layouts, saved["records"], saved["sketches"], saved["maternal"])


def _trait_entry(trait: TraitModel) -> dict[str, Any]:
    coding = trait.fixed_coding
    return {
        "variances": trait.variances,
        "effects": trait.effects,
        "levels": coding.levels,
        "centres": coding.centres,
        "kept": coding.kept,
        "null_vector": coding.null_vector,
        "fixed": trait.fixed,
        "marker_slopes": trait.marker_slopes,
        "group_effects": trait.group_effects,
        "environments": trait.environments,
        "scores": trait.scores and asdict(trait.scores),
        "draws": trait.draws
        and {
            name: {"scales": own.scales, "codes": np.asarray(own.codes), "variance": own.variance}
            for name, own in trait.draws.items()
        },
    }


def _trait(entry: dict[str, Any]) -> TraitModel:
    coding = FixedCoding(entry["levels"], entry["centres"], entry["kept"], entry["null_vector"])
    draws = entry["draws"] and {
        name: EffectDraws(own["scales"], own["codes"], own["variance"]) for name, own in entry["draws"].items()
    }
    return TraitModel(
        variances=entry["variances"],
        effects=entry["effects"],
        fixed_coding=coding,
        fixed=entry["fixed"],
        marker_slopes=entry["marker_slopes"],
        draws=draws,
        group_effects=entry["group_effects"],
        environments=tuple(entry["environments"]),
        scores=entry["scores"] and Scores(**entry["scores"]),
    )


def _layout_entry(layout: RecordLayout) -> dict[str, Any]:
    design = layout.design
    return {
        "individuals": layout.individuals,
        "weights": layout.weights,
        "design": {"data": design.data, "indices": design.indices, "indptr": design.indptr, "shape": design.shape},
        "groups": layout.groups,
        "dams": layout.dams,
        "environments": layout.environments and asdict(layout.environments),
        "rows": layout.rows,
    }


def _layout(entry: dict[str, Any]) -> RecordLayout:
    design = entry["design"]
    matrix = sparse.csr_array((design["data"], design["indices"], design["indptr"]), shape=tuple(design["shape"]))
    places = entry["environments"] and Environments(
        tuple(entry["environments"]["names"]), entry["environments"]["codes"]
    )
    return RecordLayout(
        entry["individuals"], entry["weights"], matrix, entry["groups"], entry["dams"], places, entry["rows"]
    )
