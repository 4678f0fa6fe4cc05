"""The constants and the state of leaky integrate-and-fire neurons."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from spikefuse.arguments import require_instance, require_integer, require_real, require_seed
from spikefuse.errors import InputError
from spikefuse.runtime import struct_packer
from spikefuse.spiking.sources import FOLDER
from spikefuse.tensors import C_TYPES, FLOAT32, apart, dense, require_tensor

SPIKES = tuple(C_TYPES)
INT32 = (torch.int32,)
MOST_STEPS = 2**31 - 1

_Neurons = struct_packer(FOLDER / "run.h", "Neurons")


@dataclass(frozen=True, eq=False)
class Lif:
    """Each is a number, or a tensor that broadcasts to the neurons' shape."""

    decay: float | Tensor = 0.85
    threshold: float | Tensor = 1.0
    reset: float | Tensor = 0.0
    refractory_steps: int | Tensor = 2

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                continue
            if name == "refractory_steps":
                object.__setattr__(self, name, require_integer(name, value, 0, MOST_STEPS))
            else:
                object.__setattr__(self, name, require_float32(name, value))

    def tensors(self) -> list[Tensor]:
        """A backward pass saves these, so that torch notices if they change before it."""
        return [x for x in vars(self).values() if isinstance(x, Tensor)]

    def packed(self) -> bytes:
        """As `Neurons` in run.h, once `spread` has been applied."""
        decays, decay = _each_or_all(self.decay)
        thresholds, threshold = _each_or_all(self.threshold)
        resets, reset = _each_or_all(self.reset)
        periods, period = _each_or_all(self.refractory_steps)
        return _Neurons(
            decays=decays,
            decay=decay,
            thresholds=thresholds,
            threshold=threshold,
            resets=resets,
            reset=reset,
            periods=periods,
            period=period,
        )


def _each_or_all(setting: float | Tensor) -> tuple[Tensor | None, float]:
    return (setting, 0) if isinstance(setting, Tensor) else (None, setting)


@dataclass(frozen=True)
class Poisson:
    """Inputs are probabilities of a spike, which brings the current `gain`."""

    seed: int = 0
    gain: float = 1.0
    first_step: int | None = None  # by default, where the run that left the state ended

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", require_seed(self.seed))
        object.__setattr__(self, "gain", require_float32("gain", self.gain))
        if self.first_step is not None:
            first_step = require_integer("first_step", self.first_step, 0, 2**62)
            object.__setattr__(self, "first_step", first_step)


@dataclass(frozen=True)
class Surrogate:
    """The backward pass takes a spike for sigmoid(slope * (voltage - threshold))."""

    slope: float = 4.0
    detach_reset: bool = False  # True: no gradient flows through the spike's effect on the voltage

    def __post_init__(self) -> None:
        object.__setattr__(self, "slope", require_float32("slope", self.slope))
        require_instance("detach_reset", self.detach_reset, bool)


class _Tensors(NamedTuple):
    voltage: Tensor  # float32
    refractory: Tensor  # int32: the steps for which input is still discarded
    rate: Tensor  # float32: a moving average of spikes per step


class State(_Tensors):
    next_step: int = 0  # of the encoder's draws; no field, so that a state unpacks as three tensors

    def at(self, step: int) -> "State":
        self.next_step = step
        return self

    def detach(self) -> "State":
        """To go on from here without backpropagating into what came before."""
        return State(*(x.detach() for x in self)).at(self.next_step)

    def _replace(self, **tensors: Tensor) -> "State":
        return super()._replace(**tensors).at(self.next_step)


def require_float32(name: str, value: object) -> float:
    if abs(real := require_real(name, value)) > torch.finfo(torch.float32).max:
        raise InputError(f"`{name}` must fit a float32, not {real:g}")
    return real


def require_smoothing(value: object) -> float:
    if not 0 <= (smoothing := require_real("smoothing", value)) <= 1:
        raise InputError(f"`smoothing` is from 0 to 1, not {smoothing:g}")
    return smoothing


def require_spike_dtype(dtype: object) -> None:
    if dtype not in SPIKES:
        raise InputError(
            f"`spike_dtype` is one of {', '.join(map(str, SPIKES))}, not {dtype!r:.60}"
        )


def spread(neuron: Lif, shape: torch.Size, device: torch.device, *written: Tensor) -> Lif:
    """With each of its tensors checked, and made dense in the neurons' shape."""
    require_instance("neuron", neuron, Lif)
    tensors = {}
    for name, value in vars(neuron).items():
        if isinstance(value, Tensor):
            require_tensor(
                name, value, INT32 if name == "refractory_steps" else FLOAT32, None, device
            )
            try:
                everywhere = value.expand(shape)
            except RuntimeError:
                raise InputError(
                    f"`{name}` must broadcast to {list(shape)}, but has shape {list(value.shape)}"
                ) from None
            tensors[name] = apart(dense(everywhere), *written)
    return replace(neuron, **tensors) if tensors else neuron
