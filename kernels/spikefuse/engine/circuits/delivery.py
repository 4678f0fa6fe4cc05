"""What the three ways of delivering a circuit's spikes have in common."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from spikefuse.engine.circuits.code import NeuronCode
from spikefuse.engine.circuits.wiring import Rows
from spikefuse.engine.layout import ACTIVE_SHARE, SYNAPSE_COST
from spikefuse.engine.source import skeleton
from spikefuse.runtime import Gpu, Source, struct_packer
from spikefuse.runtime.structs import struct_fields

SCRATCH_WORDS = 32  # as in job.h
MOST_INPUTS, MOST_DELAY = 4, 4095
SILENCED, DRIVEN, ODDS_SHIFT = 1, 4, 3  # a neuron's role, with the flags of neuron.h
_MOST_SUMS = 31  # of one neuron in a window, which a GPU holds in registers
_FOLDER = Path(__file__).parent

Job = dict[str, Any]  # fields of job.h


@dataclass(frozen=True, eq=False)
class Shape:
    code: NeuronCode
    wiring: Rows
    neurons: int
    delay: int
    pause: int
    dt_ms: float

    @functools.cached_property
    def shortest(self) -> int:
        return self.delay + self.wiring.delay_range[0]

    @functools.cached_property
    def longest(self) -> int:
        return self.delay + self.wiring.delay_range[1]

    @functools.cached_property
    def window(self) -> int:
        return min(self.shortest + 1, _MOST_SUMS // self.code.inputs)

    @property
    def is_marked(self) -> bool:
        """As in global_ring.cuh."""
        return self.window > 1 and not self.code.draws

    @functools.cached_property
    def pitch(self) -> int:
        """From one trial's neurons to the next one's."""
        return self.neurons + -self.neurons % (1 if self.is_marked else 4)

    @functools.cached_property
    def work(self) -> float:
        """About the operations of one trial's step."""
        synapses = ACTIVE_SHARE * SYNAPSE_COST * self.wiring.count
        return self.neurons * self.code.cost + synapses

    @functools.cached_property
    def job(self) -> Job:
        return _blank_job() | {
            "neurons": self.neurons,
            "pitch": self.pitch,
            "pause": self.pause,
            "dt": self.dt_ms,
            "shortest": self.shortest,
            "longest": self.longest,
            "delay_bits": self.wiring.delay_bits,
            "delay_base": self.delay,
            "window": self.window,
        }

    def source(self, file: str | Path, defines: Mapping[str, int]) -> Source:
        return _source(file, self.code.text, *defines.items())


class Deliverer(Protocol):
    source: Source

    @property
    def gpu(self) -> Gpu | None: ...

    def most_trials(self, wanted: int) -> int:
        """For one launch: about as many as are wanted, but enough to fill the device."""

    def at_once(self, trials: int) -> int:
        """Those of a launch that take no longer together than one alone."""

    def needed_bytes(self, trials: int) -> int:
        """For a launch, and for the synapses if they are yet to be uploaded."""

    def scratch_words(self, trials: int) -> int: ...

    def prepare(self, arrays: Any) -> Callable[[Job], None]:
        """Loads the kernel and the synapses, and returns the launch."""


def packed(job: Job) -> bytes:
    return _packer()(**job)


@functools.cache
def _packer() -> Callable[..., bytes]:
    return struct_packer(_FOLDER / "job.h", "Job")


@functools.cache
def _blank_job() -> Job:
    return dict.fromkeys(struct_fields(_FOLDER / "job.h", "Job"), 0)


@functools.lru_cache
def _source(file: str | Path, text: str, *defines: tuple[str, int]) -> Source:
    return skeleton(_FOLDER / file, text).specialised(**{key: int(x) for key, x in defines})
