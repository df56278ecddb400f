"""CuPy's GPU as a device. This has not been run on real hardware, so it must first match the processor."""

from dataclasses import replace
from importlib import import_module

import numpy as np

from genomerit.compute.arrays import Floats
from genomerit.compute.device.base import Device
from genomerit.compute.device.covariance import OnDevice
from genomerit.compute.device.gram import coded_gram
from genomerit.compute.features.coded import CodedMatrix
from genomerit.compute.linear.covariance import Covariance, InPlace, Pair, Parts
from genomerit.compute.packed import Packed
from genomerit.errors import InputError, how_to_install

_ROWS, _BLOCK, _AGREEMENT = 75, 32, 1e-9


def open_gpu() -> Device:
    try:
        cupy, xp = import_module("cupy"), import_module("array_api_compat.cupy")
        cupy.cuda.Device().mem_info  # noqa: B018 (it fails without a GPU or its driver)
    except (ImportError, OSError, RuntimeError) as error:
        raise InputError(
            f"--device gpu needs an NVIDIA GPU and CuPy ({_first_line(error)}). {how_to_install('gpu')}"
        ) from None

    def spare_memory() -> int:
        return int(cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes())

    device = Device(xp, None, cupy.asnumpy, spare_memory)
    self_check(device)
    return device


def self_check(device: Device) -> None:
    """Refuses a device that fails, or differs from the processor, in any step of a small case."""
    rng, device = np.random.default_rng(0), replace(device, block=_BLOCK)
    features = CodedMatrix(
        Packed.from_codes(rng.integers(4, size=(_ROWS, _ROWS), dtype=np.uint8)), rng.random((_ROWS, 4))
    )
    matrix, rows = features.gram(_ROWS, lambda _: None), np.arange(_ROWS)
    side = 5, rng.integers(_ROWS, size=_ROWS - 5).astype(np.uintp), rng.random(_ROWS - 5)
    parts = Parts(_ROWS, [Pair(0, matrix, side, side), Pair(1, None, side, side)], (rows, rows, np.full(_ROWS, 2)))
    vectors = rng.normal(size=(_ROWS, 3))

    def answers(held: Covariance) -> dict[str, Floats]:
        return {
            "factorisation": np.array([held.factor(np.array([2, 1, last])) or 0 for last in (-0.1, 0.5)]),
            "products": held.related(matrix, vectors),
            "solves": np.array([held.whiten(vectors, transposed, False) for transposed in (False, True)]),
            "reliabilities": held.inner_products([(matrix, side, rows), (matrix, side, rows[::-1].copy())], vectors),
            "traces": held.traces(vectors),
        }

    expected, remedy = {"relationships": matrix} | answers(InPlace(parts, False)), "Leave out --device."
    try:
        found = {"relationships": coded_gram(device, features, _ROWS, lambda _: None)} | answers(
            OnDevice(device, parts)
        )
    except Exception as error:  # CUDA's libraries load on first use, and fail in many ways
        raise InputError(f"The GPU failed its self-check ({_first_line(error)}). {remedy}") from error
    for step, own in expected.items():
        if not abs(found[step] - own).max() <= _AGREEMENT * abs(own).max():
            raise InputError(f"The GPU failed its self-check: it differs from the processor in {step}. {remedy}")


def _first_line(error: Exception) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip(" =")), type(error).__name__)
