"""A genetic map: each marker's linkage group and its place there in centimorgans."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit.errors import InputError, some
from genomerit.formats.genotypes.maps import roles_of
from genomerit.formats.tabular.layout import squeezed
from genomerit.formats.tabular.tables import read_table

_CENTIMORGANS = ("cm", "centimorgan", "centimorgans", "positioncm", "poscm", "cmposition", "mapcm", "geneticposition")
_PLINK = ["chromosome", "marker", "cM"]


def read_genetic_map(path: Path) -> pd.DataFrame:
    """`chromosome` and `morgans`, by marker. Markers without a place are left out."""
    table = read_table(path, _CENTIMORGANS, lambda cells: len(cells) in (4, 6) and cells[3].isdecimal())
    if not any(table.names):
        table = replace(table, cells=table.cells.iloc[:, :3].set_axis(_PLINK, axis=1))
    roles, places = roles_of(table.names), [name for name in table.names if squeezed(name) in _CENTIMORGANS]
    if not places or not {"marker", "chromosome"} <= roles.keys():
        raise InputError(f"{path} needs the columns marker, chromosome and cM, and has {some(table.names, 8)}.")
    heading = table.names[roles["marker"]]
    markers, chromosomes = pd.Index(table.text(heading)), table.levels(table.names[roles["chromosome"]])
    table.refuse(heading, markers.duplicated() & (markers != ""), "is on the map twice. Keep one row.")
    centimorgans = table.numbers(places[0])
    table.refuse(places[0], abs(centimorgans) > 10_000, "is too large for centimorgans. Is it in base pairs?")
    if not np.nan_to_num(centimorgans).any():
        raise InputError(f"{path} gives no place in centimorgans: all are 0 or empty.")
    frame = pd.DataFrame({"chromosome": chromosomes, "morgans": centimorgans / 100}, markers)
    return frame[~np.isin(chromosomes, ("", "0")) & ~np.isnan(centimorgans) & (markers != "")]
