"""Synaptic delays as whole steps, a byte for each."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikefuse.arguments import require_choice, require_positive, require_real
from spikefuse.errors import InputError
from spikefuse.stepping.clock import whole_steps

MAX_DELAY_STEPS = 255
DelayKind = Literal["homogeneous", "narrow", "heterogeneous"]


def require_kind(kind: object) -> None:
    require_choice("delays", kind, get_args(DelayKind))


@dataclass(frozen=True)
class Delays:
    """Uniform over `width` steps from `least`, then rounded, so each end is half as likely."""

    least: int
    width: int

    @classmethod
    def around(cls, mean_ms: float, kind: str, dt_ms: float) -> "Delays":
        require_kind(kind)
        least = int(kind == "narrow")
        most = MAX_DELAY_STEPS // 2 if kind == "heterogeneous" else MAX_DELAY_STEPS - least
        times = require_real("delay_ms", mean_ms), require_positive("dt_ms", dt_ms)
        mean = whole_steps("delay_ms", *times, least, most)
        reach = mean if kind == "heterogeneous" else least
        return cls(mean - reach, 2 * reach)

    @property
    def span(self) -> tuple[int, int]:
        return self.least, self.least + self.width

    def draw(self, count: int, generator: np.random.Generator) -> NDArray[np.uint8]:
        half_steps = generator.integers(max(1, 2 * self.width), size=count, dtype=np.uint16)
        return (self.least + (half_steps + 1) // 2).astype(np.uint8)


def nearest_steps(delays_ms: ArrayLike, count: int, dt_ms: float) -> NDArray[np.uint8]:
    """From one delay for each of `count` synapses, or one for all."""
    given = np.asarray(delays_ms)
    if given.dtype.kind not in "iuf" or given.shape not in ((), (count,)):
        raise InputError(f"`delays_ms` is one number, or one for each of the {count:,} synapses")
    steps = np.floor(given.astype(float) / require_positive("dt_ms", dt_ms) + 0.5)
    if not ((given >= 0) & (steps <= MAX_DELAY_STEPS)).all():
        raise InputError(f"`delays_ms` must lie from 0 to {MAX_DELAY_STEPS} steps of {dt_ms:g} ms")
    return np.broadcast_to(steps, count).astype(np.uint8)
