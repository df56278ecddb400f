"""WWᵀ on a device. Codes travel packed, and are decoded there a tile at a time."""

import numpy as np

from genomerit.compute.arrays import Floats
from genomerit.compute.device.base import Device
from genomerit.compute.executor import spans
from genomerit.compute.features import centring
from genomerit.compute.features.coded import CodedMatrix
from genomerit.compute.packed import PER_WORD
from genomerit.progress import Advance


def coded_gram(device: Device, features: CodedMatrix, divisor: float, advance: Advance) -> Floats:
    """WWᵀ / divisor, in float64."""
    xp, words, size = device.xp, features.packed.words, features.shape[0]
    device.require_memory(8 * size * (size + 5 * device.block), f"Relating {size:,} individuals")
    values = np.pad(features.values, ((0, -len(features.values) % PER_WORD), (0, 0))).reshape(len(words), -1)
    shifts, lower = device.put(2 * np.arange(PER_WORD, dtype=np.uint32)[:, None]), device.zeros(size, size)
    for piece in spans(len(words), max(device.block // PER_WORD, 1)):
        codes = xp.reshape((device.put(words[piece])[:, None, :] >> shifts) & 3, (-1, size))
        places = xp.astype(codes, xp.int64) + device.put(4 * np.arange(codes.shape[0])[:, None])
        tile = xp.reshape(xp.take(device.put(values[piece].ravel()), xp.reshape(places, (-1,))), (-1, size))
        for rows in spans(size, device.block):
            lower[rows, : rows.stop] += tile[:, rows].T @ tile[:, : rows.stop]
        advance((piece.stop - piece.start) / len(words))
    out = device.fetch(lower)
    centring.finish_symmetric(out, np.zeros(size), divisor)
    return out
