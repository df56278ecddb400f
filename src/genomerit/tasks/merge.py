"""`merge`: join the parts of relationship matrices."""

from typing import Any

import numpy as np

from genomerit import progress
from genomerit.compute.resources import require_memory
from genomerit.errors import InputError
from genomerit.formats.relationships import matrices, matrix_parts
from genomerit.tasks.options.base import alternatives, path
from genomerit.tasks.options.terms import MergeOptions
from genomerit.tasks.outcome import PathLike
from genomerit.tasks.relationship import Relationships
from genomerit.tasks.run import running


@MergeOptions.documents
def merge(parts: PathLike | list[PathLike], **options: Any) -> Relationships:
    """Join what `relationship` built with `part`, into what it would have built without."""
    parsed, places = MergeOptions.parse(options), [path(own) for own in alternatives(parts)]
    if not places:
        raise InputError("Name the folders that hold the parts.")
    with running(matrices.COMMAND, parsed, parts=tuple(map(str, places))) as summary:
        with progress.stage("read"):
            found = matrix_parts.find(places)
            matrix_parts.check_complete(found)
            first, size = found[0], found[0].tiling.size
            work = f"Merging the matrices of {size:,} individuals"
            require_memory(8 * (len(first.terms) + 1 / len(found)) * size**2, work, "Use a machine with more.")
            built = {term: np.empty((size, size)) for term in first.terms}
            for part in found:
                for term, whole in built.items():
                    part.paste(term.name, whole)
        progress.count("parts", len(found))
        for name in ("options", "counts"):  # every part read and filtered the same genotypes
            summary[name] = {**first.summary[name], **summary[name]}
        summary["options"]["part"] = None
        summary["dropped"] += first.summary["dropped"]
        for warning in dict.fromkeys(warning for part in found for warning in part.summary["warnings"]):
            progress.warn(warning)
        return Relationships(np.array(first.ids, object), built, summary).saved_to(parsed.out)
