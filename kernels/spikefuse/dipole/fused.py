"""Drive the kernels: the whole fit, or residuals and Jacobians for the host's solver."""

import functools
import math
import struct
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spikefuse import runtime
from spikefuse.choices import is_gpu
from spikefuse.dipole.placement import Place
from spikefuse.dipole.solver import Solver
from spikefuse.dipole.stamps import Stamps
from spikefuse.errors import InputError
from spikefuse.stepping.memory import address
from spikefuse.stepping.precision import strict_source

_KERNELS = {True: "fit", "auto": "fit", "jacobian": "evaluate"}
_WARP, _MOST_THREADS = 32, 256  # as in team.h
_OBSERVATIONS_PER_THREAD = 16
_CPU_OBSERVATIONS = 1 << 20  # in one call, between which Ctrl-C is seen
# As in job.h, widest first so that each is aligned. None is the working type.
_RESULTS: dict[str, tuple[Any, tuple[int, ...]]] = {
    **dict.fromkeys(["evaluations", "valid_pixel_count", "degrees_of_freedom"], (np.int64, ())),
    **dict.fromkeys(["valid_pixel_fraction", "fractional_null_improvement"], (np.float64, ())),
    "reduced_chi_square": (np.float64, ()),
    **dict.fromkeys(["parameters", "standard_errors"], (None, (8,))),
    "covariance": (None, (8, 8)),
    **dict.fromkeys(["chi_square", "residual_norm", "null_chi_square"], (None, ())),
    "delta_chi_square": (None, ()),
    **dict.fromkeys(["status_code", "uncertainty_code"], (np.int8, ())),
    **dict.fromkeys(["converged", "uncertainty_valid"], (np.bool_, ())),
}


def kernel_sources(
    device: str, precision: str = "float64", fused: bool | str = True
) -> list[runtime.Source]:
    if fused not in _KERNELS:
        raise InputError(f'`fused` is True, "auto" or "jacobian", not {fused!r:.60}')
    return [_source(_KERNELS[fused], precision, is_gpu(device))]


@functools.cache
def _source(kernel: str, precision: str, on_gpu: bool) -> runtime.Source:
    path = Path(__file__).with_name(f"{kernel}.{'cu' if on_gpu else 'cpp'}")
    return strict_source(path, precision)


class _Kernel:
    """Its first argument describes the stamps, and a team of threads takes each."""

    def __init__(self, name: str, stamps: Stamps, place: Place, threads: int) -> None:
        self._stamps, self._place, self._threads = stamps, place, threads
        source = _source(name, stamps.images.dtype.name, bool(place.gpu))
        module = (
            runtime.load_cuda(source, place.gpu.index) if place.gpu else runtime.load_cpu(source)
        )
        self._kernel: Any = module.kernel(name)

    def __call__(self, count: int, *further: int) -> None:
        stamps, observations = self._stamps, self._stamps.observations
        arrays = (stamps.images, stamps.weights, stamps.mask, stamps.initial)
        words = [*(word for x in arrays for word in _rows(x)), *stamps.shape, *further]
        if self._place.gpu:
            # The batch has no say in this, so that no stamp's rounding depends on the others.
            warps = math.ceil(observations / (_WARP * _OBSERVATIONS_PER_THREAD))
            stream = self._place.xp.cuda.get_current_stream().ptr
            self._kernel.launch((count, 1, 1), min(_WARP * warps, _MOST_THREADS), words, stream)
            return
        job, length = array("q", words), max(256, _CPU_OBSERVATIONS // observations)
        for first in range(0, count, length):
            self._kernel(job.buffer_info()[0], first, min(first + length, count), self._threads)


def _rows(values: Any) -> Sequence[int]:
    """The address, and the distance from one stamp's row to the next."""
    return (0, 0) if values is None else (address(values), values.shape[1] * (len(values) > 1))


class FusedObjective:
    evaluations_per_jacobian = 0

    def __init__(self, stamps: Stamps, place: Place, threads: int) -> None:
        self._kernel = _Kernel("evaluate", stamps, place, threads)
        self._xp, self._observations = place.xp, stamps.observations

    def residuals(self, variables: Any, rows: Any, jacobian_address: int = 0) -> Any:
        residuals = self._xp.empty((len(rows), self._observations), variables.dtype)
        variables = self._xp.ascontiguousarray(variables)
        self._kernel(len(rows), *map(address, (rows, variables, residuals)), jacobian_address)
        return residuals

    def linearised(self, variables: Any, rows: Any) -> tuple[Any, Any]:
        jacobian = self._xp.empty((len(rows), 8, self._observations), variables.dtype)
        return self.residuals(variables, rows, address(jacobian)), jacobian


def whole_fits(stamps: Stamps, solver: Solver, place: Place, threads: int) -> dict[str, Any]:
    """The fields share one block, which one copy fetches. Residuals are apart, being large."""
    count, real, layout, end = len(stamps), stamps.images.dtype, {}, 0
    for name, (kind, shape) in _RESULTS.items():
        dtype = np.dtype(kind or real)
        start, end = end, end + count * math.prod(shape) * dtype.itemsize
        layout[name] = slice(start, end), dtype, (count, *shape)
    residuals, block = place.xp.empty(stamps.images.shape, real), place.xp.empty(end, np.uint8)

    damping = solver.initial_damping, solver.damping_increase, solver.damping_decrease
    reals = struct.unpack("9q", struct.pack("9d", *solver.tolerances(real), *damping))
    first = address(block)
    results = address(residuals), *(first + part.start for part, _, _ in layout.values())
    kernel = _Kernel("fit", stamps, place, threads)
    kernel(count, *reals, solver.max_evaluations, stamps.has_variance, *results)

    block = place.fetched(block)
    fields = {name: block[at].view(kind).reshape(size) for name, (at, kind, size) in layout.items()}
    return fields | {"residuals": place.fetched(residuals)}
