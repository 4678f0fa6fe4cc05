"""Encoder, neurons and rate over many steps in one launch, with a surrogate gradient."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spikefuse.arguments import require_instance
from spikefuse.errors import InputError
from spikefuse.runtime import struct_packer
from spikefuse.spiking import plain
from spikefuse.spiking.model import (
    INT32,
    MOST_STEPS,
    Lif,
    Poisson,
    State,
    Surrogate,
    require_smoothing,
    require_spike_dtype,
    spread,
)
from spikefuse.spiking.sources import FOLDER, THREADS, blocks_for_quads, cpu_run, kernel_source
from spikefuse.tensors import (
    FLOAT32,
    FLOATS,
    Fused,
    Launch,
    dense,
    launch_for,
    on_cpu,
    require_tensor,
)

_CHUNK = 16  # as in run.h
_BACKWARD_THREADS = 128  # as in backward.cu
_LIF, _SURROGATE, _NO_ENCODER = Lif(), Surrogate(), Poisson(first_step=0)

_Run = struct_packer(FOLDER / "run.h", "Run")
_State = struct_packer(FOLDER / "run.h", "State")
_Forward = struct_packer(FOLDER / "forward.cu", "lif_forward")
_Gradients = struct_packer(FOLDER / "run.h", "Gradients")
_Backward = struct_packer(FOLDER / "backward.cu", "lif_backward")


def lif_run(
    inputs: Tensor,
    state: State | None = None,
    *,
    neuron: Lif = _LIF,
    encoder: Poisson | None = None,
    smoothing: float = 0.95,
    surrogate: Surrogate = _SURROGATE,
    spike_dtype: torch.dtype | None = None,
    fused: Fused = "auto",
) -> tuple[Tensor, State]:
    """The spikes for `inputs` of shape [steps, *neurons], and the state after them.

    Inputs are currents or, with an `encoder`, probabilities. `state` is all zeros by default, and
    is not changed. Gradients reach the inputs and the state's voltage and rate.
    """
    require_tensor("inputs", inputs, FLOATS, differentiable=True)
    if inputs.ndim == 0 or len(inputs) > MOST_STEPS:
        raise InputError(f"`inputs` must have a first axis of at most {MOST_STEPS:,} steps")
    shape, device = inputs.shape[1:], inputs.device
    if state is not None:
        require_instance("state", state, State)
        for name, value, dtypes in zip(
            State._fields, state, (FLOAT32, INT32, FLOAT32), strict=True
        ):
            require_tensor(f"state.{name}", value, dtypes, shape, device, differentiable=True)
    first_step = state.next_step if state else 0
    if encoder is not None:
        require_instance("encoder", encoder, Poisson)
        if encoder.first_step is None:
            encoder = replace(encoder, first_step=first_step)
        else:
            first_step = encoder.first_step
    end = first_step + len(inputs)
    require_instance("surrogate", surrogate, Surrogate)
    require_spike_dtype(spike_dtype := inputs.dtype if spike_dtype is None else spike_dtype)
    rule = (spread(neuron, shape, device), encoder, require_smoothing(smoothing), surrogate)

    def launch(name: str) -> Launch | None:
        if on_cpu(device):
            source = cpu_run(spike_dtype.is_floating_point, bool(encoder))
        else:
            source = kernel_source(name, shape.numel(), inputs.dtype, spike_dtype, bool(encoder))
        return launch_for(source, device, fused)

    forward = launch("forward")
    tracked = torch.is_grad_enabled() and any(x.requires_grad for x in (inputs, *(state or ())))
    backward = launch("backward") if tracked else None
    if not (forward and len(inputs)) or (tracked and not backward):
        zeros = torch.zeros(shape, dtype=torch.float32, device=device)
        state = state or State(zeros, zeros.int(), zeros.clone())
        if not len(inputs):
            return inputs.to(spike_dtype, copy=True), State(*(x.clone() for x in state)).at(end)
        spikes, state = plain.run(inputs, state, *rule, spike_dtype)
        return spikes, state.at(end)
    written = spike_dtype
    if on_cpu(device):  # its kernel has no 16-bit numbers
        inputs = inputs.float()
        if spike_dtype.itemsize > 1:
            written = torch.float32 if spike_dtype.is_floating_point else torch.bool
    run = _FusedRun(forward, backward, *rule, written)
    before = state or (None, None, None)
    if tracked:
        spikes, *after = _Tracked.apply(run, inputs, *before)
    else:
        spikes, *after = run.advance(_stepped(inputs), before, (None, None))
    return spikes if written is spike_dtype else spikes.to(spike_dtype), State(*after).at(end)


class _FusedRun(NamedTuple):
    forward: Launch
    backward: Launch | None
    neuron: Lif
    encoder: Poisson | None
    smoothing: float
    surrogate: Surrogate
    spike_dtype: torch.dtype

    def packed(self, inputs: Tensor, kept: Any) -> bytes:
        neurons, encoder = inputs.shape[1:].numel(), self.encoder or _NO_ENCODER
        kept_voltage, kept_refractory = kept
        return _Run(
            inputs=inputs,
            step_stride=neurons if inputs.stride(0) else 0,
            steps=len(inputs),
            neurons=neurons,
            settings=self.neuron.packed(),
            seed=encoder.seed,
            gain=encoder.gain,
            first_step=encoder.first_step,
            smoothing=self.smoothing,
            kept_voltage=kept_voltage,
            kept_refractory=kept_refractory,
        )

    def advance(self, inputs: Tensor, before: Any, kept: Any) -> tuple[Tensor, ...]:
        before = [x if x is None else dense(x) for x in before]
        spikes = inputs.new_empty(inputs.shape, dtype=self.spike_dtype)
        after = [inputs.new_empty(inputs.shape[1:], dtype=x) for x in (*FLOAT32, *INT32, *FLOAT32)]
        forward = _Forward(
            run=self.packed(inputs, kept),
            before=_packed_state(*before),
            after=_packed_state(*after),
            spikes=spikes,
        )
        self.forward("lif_forward", blocks_for_quads(after[0].numel()), THREADS, forward)
        return spikes, *after


def _packed_state(voltage: Tensor | None, refractory: Tensor | None, rate: Tensor | None) -> bytes:
    return _State(voltage=voltage, refractory=refractory, rate=rate)


class _Tracked(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, run: _FusedRun, inputs: Tensor, *before: Tensor | None
    ) -> tuple[Tensor, ...]:
        inputs = _stepped(inputs)
        shape = (-(-len(inputs) // _CHUNK), *inputs.shape[1:])
        kept = [inputs.new_empty(shape, dtype=x) for x in (*FLOAT32, *INT32)]
        ctx.run = run
        ctx.save_for_backward(inputs, *kept, *run.neuron.tensors())
        ctx.set_materialize_grads(False)
        return run.advance(inputs, before, kept)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        run, (inputs, *kept) = ctx.run, ctx.saved_tensors[:3]
        by_spikes, by_voltage, _, by_rate = (x if x is None else dense(x) for x in upstream)
        _, of_inputs, of_voltage, _, of_rate = ctx.needs_input_grad
        of_inputs = inputs.new_empty(inputs.shape) if of_inputs else None
        of_voltage, of_rate = (
            kept[0].new_empty(inputs.shape[1:]) if wanted else None
            for wanted in (of_voltage, of_rate)
        )
        gradients = _Gradients(
            by_spikes=by_spikes,
            by_voltage=by_voltage,
            by_rate=by_rate,
            of_inputs=of_inputs,
            of_voltage=of_voltage,
            of_rate=of_rate,
            slope=run.surrogate.slope,
            detach_reset=run.surrogate.detach_reset,
        )
        backward = _Backward(run=run.packed(inputs, kept), gradients=gradients)
        blocks = blocks_for_quads(inputs.numel() // len(inputs), _BACKWARD_THREADS)
        run.backward("lif_backward", blocks, _BACKWARD_THREADS, backward)
        return None, of_inputs, of_voltage, None, of_rate


def _stepped(inputs: Tensor) -> Tensor:
    """Dense, except that a stimulus which was expanded over the steps stays so."""
    return dense(inputs) if inputs.stride(0) else dense(inputs[0]).expand(inputs.shape)
