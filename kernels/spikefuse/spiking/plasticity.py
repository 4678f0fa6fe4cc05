"""Pair-based STDP on a dense matrix, which changes only the rows and columns that spiked."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from spikefuse.arguments import require_instance, require_positive, require_real
from spikefuse.errors import InputError
from spikefuse.runtime import struct_packer
from spikefuse.spiking.model import SPIKES, require_float32
from spikefuse.spiking.plain import fma
from spikefuse.spiking.sources import CPU_PLASTICITY, FOLDER, THREADS, kernel_source
from spikefuse.tensors import (
    FLOAT32,
    Fused,
    apart,
    dense,
    launch_for,
    on_cpu,
    require_tensor,
    require_writable,
    updated,
)

_ROWS, _SPAN = 8, 4096  # as in plasticity.cu

_Side = struct_packer(FOLDER / "plasticity.h", "Side")
_Rule = struct_packer(FOLDER / "plasticity.h", "Rule")
_StdpStep = struct_packer(FOLDER / "plasticity.cu", "stdp_step")


@dataclass(frozen=True)
class Stdp:
    potentiation: float = 0.01
    depression: float = 0.012
    tau_ms: float = 20.0
    lowest: float = 0.0
    highest: float = 2.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, require_float32(name, value))
        require_positive("tau_ms", self.tau_ms)
        if self.lowest > self.highest:
            raise InputError(f"`lowest` is {self.lowest:g}, which is above `highest`")


class Traces(NamedTuple):
    pre: Tensor
    post: Tensor


_RULE = Stdp()


def stdp_step(
    weights: Tensor,
    pre_spikes: Tensor,
    post_spikes: Tensor,
    traces: Traces,
    dt_ms: float = 1.0,
    *,
    rule: Stdp = _RULE,
    fused: Fused = "auto",
) -> Traces:
    """Updates `weights`, of shape [post, pre], in place. Returns new traces, and keeps the old."""
    require_tensor("weights", weights, FLOAT32, ("post", "pre"))
    require_writable("weights", weights)
    (rows, columns), device = weights.shape, weights.device
    require_tensor("pre_spikes", pre_spikes, SPIKES, (columns,), device)
    require_tensor("post_spikes", post_spikes, (pre_spikes.dtype,), (rows,), device)
    require_instance("traces", traces, Traces)
    require_tensor("traces.pre", traces.pre, FLOAT32, (columns,), device)
    require_tensor("traces.post", traces.post, FLOAT32, (rows,), device)
    require_instance("rule", rule, Stdp)
    if (dt_ms := require_real("dt_ms", dt_ms)) < 0:
        raise InputError(f"`dt_ms` must be at least 0, not {dt_ms:g}")
    decay = math.exp(-dt_ms / rule.tau_ms)
    pre_spikes, post_spikes = apart(pre_spikes, weights), apart(post_spikes, weights)
    traces = Traces(apart(traces.pre, weights), apart(traces.post, weights))

    if on_cpu(device):  # its kernel takes only float32
        source, pre_spikes, post_spikes = CPU_PLASTICITY, pre_spikes.float(), post_spikes.float()
    else:
        source = kernel_source("plasticity", columns, spikes=pre_spikes.dtype)
    if not (launch := launch_for(source, device, fused)):
        return _plain(weights, pre_spikes.float(), post_spikes.float(), traces, decay, rule)
    new = Traces(weights.new_empty(columns), weights.new_empty(rows))
    spans = -(-columns // _SPAN) or 1
    pre_spikes, post_spikes = dense(pre_spikes), dense(post_spikes)
    pre_trace, post_trace = dense(traces.pre), dense(traces.post)
    with updated(weights) as matrix:
        step = _StdpStep(
            weights=matrix,
            pre=_Side(spikes=pre_spikes, trace=pre_trace, next_trace=new.pre, size=columns),
            post=_Side(spikes=post_spikes, trace=post_trace, next_trace=new.post, size=rows),
            rule=_Rule(
                decay=decay,
                potentiation=rule.potentiation,
                depression=rule.depression,
                lowest=rule.lowest,
                highest=rule.highest,
            ),
            spans=spans,
        )
        launch("stdp_step", spans * (-(-rows // _ROWS) or 1), THREADS, step)
    return new


def _plain(
    weights: Tensor, pre: Tensor, post: Tensor, traces: Traces, decay: float, rule: Stdp
) -> Traces:
    new = Traces(fma(decay, traces.pre, pre), fma(decay, traces.post, post))
    rows, columns = (torch.nonzero(spikes).flatten() for spikes in (post, pre))
    weights[rows] = fma(rule.potentiation * post[rows, None], new.pre, weights[rows])
    depressed = fma(-rule.depression * pre[columns], new.post[:, None], weights[:, columns])
    weights[:, columns] = depressed.clamp(rule.lowest, rule.highest)
    weights[rows] = weights[rows].clamp(rule.lowest, rule.highest)
    return new
