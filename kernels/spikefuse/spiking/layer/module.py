"""The layer as an `nn.Module`: its parameters, its checks, and the choice of a path."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from spikefuse.arguments import require_instance
from spikefuse.choices import Fused, parse_fused
from spikefuse.errors import InputError
from spikefuse.runtime import Source, UnsupportedDtypeError
from spikefuse.spiking.layer import fused, plain
from spikefuse.spiking.layer.rule import checked_rule, layer_source
from spikefuse.spiking.model import require_float32
from spikefuse.tensors import FLOATS, on_cpu, require_tensor

_CURRENTS = (*FLOATS, torch.float64)


def _option(name: str) -> Any:
    """An attribute that may be set at any time, as when a slope is annealed."""

    def assign(layer: "LifLayer", value: Any) -> None:
        options = layer._options | {name: value}
        layer._rule, layer._options = checked_rule(**options), options

    def read(layer: "LifLayer") -> object:
        return layer._rule.slope if name == "slope" else layer._options[name]

    return property(read, assign)


class LifLayer(nn.Module):
    """Leaky integrate-and-fire neurons: u = decay * v + current, and a spike if u >= threshold.

    The layer keeps no voltage between calls. `decay` and `threshold` are numbers, or tensors that
    broadcast to the shape of one step. docs/spikefuse/layer.md is its manual.
    """

    reset, detach_reset = _option("reset"), _option("detach_reset")
    surrogate, slope = _option("surrogate"), _option("slope")

    def __init__(
        self,
        decay: float | Tensor = 0.9,
        threshold: float | Tensor = 1.0,
        *,
        learn_decay: bool = False,
        learn_threshold: bool = False,
        reset: float | str = 0.0,
        detach_reset: bool = False,
        surrogate: str = "sigmoid",
        slope: float | None = None,
        fused: Fused = "auto",
    ) -> None:
        super().__init__()
        require_instance("learn_decay", learn_decay, bool)
        require_instance("learn_threshold", learn_threshold, bool)
        self._options: dict[str, Any] = {
            "reset": reset,
            "detach_reset": detach_reset,
            "surrogate": surrogate,
            "slope": slope,
        }
        self._rule, self.fused = checked_rule(**self._options), parse_fused(fused)
        decays, thresholds = _initial("decay", decay), _initial("threshold", threshold)
        if not decays.is_meta and not ((decays >= 0) & (decays <= 1)).all():
            raise InputError("`decay` is the share of the voltage that a step keeps, from 0 to 1")
        if learn_decay:  # through a sigmoid, so that no update can make the voltage explode
            self.decay_logit = nn.Parameter(decays.double().logit().to(decays.dtype))
            if not decays.is_meta and self.decay_logit.isinf().any():
                raise InputError("a `decay` that is learned must start above 0 and below 1")
        else:
            self.fixed_decay = nn.Buffer(decays)
        self.threshold = nn.Parameter(thresholds) if learn_threshold else nn.Buffer(thresholds)

    @property
    def learn_decay(self) -> bool:
        return "fixed_decay" not in self._buffers

    @property
    def learn_threshold(self) -> bool:
        return "threshold" not in self._buffers

    @property
    def decay(self) -> Tensor:
        if not self.learn_decay:
            return self.fixed_decay
        return _cast(logit := self.decay_logit, _state_dtype(logit)).sigmoid()

    def forward(self, currents: Tensor) -> Tensor:
        """The spikes for `currents` of shape [steps, ...], from rest."""
        return self.run(currents)[0]

    def run(self, currents: Tensor, voltage: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The spikes for `currents` of shape [steps, ...], and the voltage after them."""
        require_tensor("currents", currents, _CURRENTS, differentiable=True)
        if currents.ndim == 0:
            raise InputError("`currents` must have a first axis of steps")
        shape, device, dtype = currents.shape[1:], currents.device, _state_dtype(currents)
        if voltage is not None:
            require_tensor("voltage", voltage, _CURRENTS, shape, device, differentiable=True)
            voltage = _cast(voltage, dtype)
        decay = _cast(_over_last_axes("decay", self.decay, shape, device), dtype)
        threshold = _cast(_over_last_axes("threshold", self.threshold, shape, device), dtype)
        if self.fused is True and dtype is torch.float64:
            raise UnsupportedDtypeError("the layer has no kernel for float64, but `fused` is True")
        if self.fused and _suits_kernels(currents):
            # The CPU's kernel has no 16-bit numbers.
            given = _cast(currents, dtype) if on_cpu(device) else currents
            if outputs := self._run_kernels((given, voltage, decay, threshold)):
                return _cast(outputs[0], currents.dtype), outputs[1]
        return plain.run(currents, voltage, decay, threshold, self._rule)

    def step(self, current: Tensor, voltage: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The spikes and the voltage after one step, for networks that feed spikes back."""
        require_tensor("current", current, _CURRENTS, differentiable=True)
        spikes, voltage = self.run(current.unsqueeze(0), voltage)
        return spikes.squeeze(0), voltage

    def kernel_sources(
        self, device: str, neurons: int, dtype: torch.dtype = torch.float32
    ) -> list[Source]:
        """The file that a call loads, if one step has this many values of this dtype."""
        return [layer_source(self._rule, device == "cpu", dtype, neurons)]

    def extra_repr(self) -> str:
        names = ("learn_decay", "learn_threshold", *self._options)
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`half()` and its like leave float32: in bfloat16, a decay of 0.999 would be 1."""

        def unless_narrow(tensor: Tensor) -> Tensor:
            changed = fn(tensor)
            return tensor.to(changed.device, torch.float32) if changed.itemsize < 4 else changed

        super()._apply(unless_narrow, recurse)
        return self

    def _run_kernels(self, operands: fused.Operands) -> tuple[Tensor, Tensor] | None:
        currents, rule = operands[0], self._rule
        device, dtype = currents.device, currents.dtype
        if not torch.compiler.is_compiling():
            launch = fused.launcher(rule, device, dtype, currents.shape[1:].numel(), self.fused)
            return fused.run(launch, rule, operands) if launch else None
        from spikefuse.spiking.layer import registered

        # The compiler joins a single step with the operations around it, which is faster.
        if len(currents) > 1 and registered.has_kernels(device, dtype, self.fused, *rule[:3]):
            return registered.run(rule, operands)
        return None


def _initial(name: str, value: float | Tensor) -> Tensor:
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
        value = torch.tensor(value.copy(), dtype=torch.float32)
    if isinstance(value, list | tuple):
        raise InputError(f"`{name}` must be a number or a tensor, not a {type(value).__name__}")
    if not isinstance(value, Tensor):
        value = torch.tensor(require_float32(name, value), dtype=_state_dtype(torch.empty(0)))
    if value.requires_grad:
        raise InputError(
            f"`{name}` is copied, so no gradient would reach it; detach it, and set `learn_{name}`"
        )
    if value.is_complex() or not (value.is_meta or value.isfinite().all()):
        raise InputError(f"`{name}` must hold finite real numbers")
    dtype = torch.promote_types(value.dtype, torch.float32)
    return value.to(dtype, copy=True, memory_format=torch.contiguous_format)


def _state_dtype(like: Tensor) -> torch.dtype:
    return torch.float64 if like.dtype is torch.float64 else torch.float32


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`to` takes a microsecond to do nothing, which adds up in a loop over single steps."""
    return tensor if tensor.dtype is dtype else tensor.to(dtype)


def _over_last_axes(name: str, value: Tensor, shape: torch.Size, device: torch.device) -> Tensor:
    """So that neuron n has the value at n modulo their count."""
    if value.device != device:
        raise InputError(
            f"the layer is on {value.device}, but its input is on {device}; move it with `.to()`"
        )
    if value.ndim == 0:
        return value
    last = shape[-value.ndim :]
    if value.ndim > len(shape) or any(
        x != 1 and x != y for x, y in zip(value.shape, last, strict=True)
    ):
        raise InputError(
            f"`{name}` has shape {list(value.shape)}, which does not broadcast to that of one "
            f"step, {list(shape)}"
        )
    return value if value.shape == last else value.expand(last)


def _suits_kernels(currents: Tensor) -> bool:
    """Tracers, torch.func and forward mode cannot see what a kernel does with a tensor's memory."""
    return not (
        currents.dtype is torch.float64
        or currents.numel() == 0
        or torch.jit.is_tracing()  # type: ignore[attr-defined]
        or torch.compiler._is_exporting_flag  # torch 2.11 compiles `is_exporting()` to True
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
    )
