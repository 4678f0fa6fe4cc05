"""Each arm's step, and the loop that they share."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import Call, compiled, graphed
from fusebench.workloads.plasticity.parameters import (
    DEPRESSION,
    HIGHEST,
    POTENTIATION,
    TRACE_DECAY,
    Parameters,
)
from spikefuse.runtime import Source
from spikefuse.spiking import Traces, kernel_sources, stdp_step

Step = Callable[[Tensor, Tensor, Tensor, Traces], Traces]


def prepare_eager(inputs: Arrays, device: str) -> Call:
    return _stepping(_rank_one_step, inputs, device)


def prepare_compiled(inputs: Arrays, device: str) -> Call:
    return _stepping(compiled(_pointwise_step), inputs, device)


def prepare_events(inputs: Arrays) -> Call:
    return _stepping(_event_step, inputs, "cpu")  # `nonzero` rules out a CUDA graph


def prepare_compiled_events(inputs: Arrays, parameters: Parameters, device: str) -> Call:
    step = compiled(_padded_event_step)
    most = [_most_spikes(x, parameters.activity) for x in (parameters.pre, parameters.post)]
    return _stepping(lambda *given: step(*given, *most), inputs, device)


def prepare_fused(inputs: Arrays, device: str) -> Call:
    return _stepping(lambda *given: stdp_step(*given, fused=True), inputs, device)


def kernels(parameters: Parameters, device: str) -> list[Source]:
    return kernel_sources(["plasticity"], parameters.pre, device=device)


def _stepping(step: Step, inputs: Arrays, device: str) -> Call:
    weights, first = inputs["weights"], Traces(inputs["pre_trace"], inputs["post_trace"])
    spikes = list(zip(inputs["pre_spikes"], inputs["post_spikes"], strict=True))

    def call() -> Arrays:
        traces = first
        for pre, post in spikes:
            traces = step(weights, pre, post, traces)
        return {"weights": weights, "pre_trace": traces.pre, "post_trace": traces.post}

    return graphed(call, device)


def _rank_one_step(weights: Tensor, pre: Tensor, post: Tensor, old: Traces) -> Traces:
    new = _advanced(old, pre, post)
    weights.addcmul_(post[:, None], new.pre, value=POTENTIATION)
    weights.addcmul_(new.post[:, None], pre, value=-DEPRESSION).clamp_(0, HIGHEST)
    return new


def _pointwise_step(weights: Tensor, pre: Tensor, post: Tensor, old: Traces) -> Traces:
    """One expression, which the compiler makes a single pass over the weights."""
    new = _advanced(old, pre, post)
    weights.copy_(_changed(weights, pre, post, new))
    return new


def _event_step(weights: Tensor, pre: Tensor, post: Tensor, old: Traces) -> Traces:
    new = _advanced(old, pre, post)
    rows, columns = post.nonzero().flatten(), pre.nonzero().flatten()
    raised = weights.index_select(0, rows).add_(new.pre, alpha=POTENTIATION)
    lowered = weights.index_select(1, columns).sub_(new.post[:, None], alpha=DEPRESSION)
    raised.addcmul_(new.post[rows, None], pre, value=-DEPRESSION)
    weights.index_copy_(1, columns, lowered.clamp_(0, HIGHEST))
    weights.index_copy_(0, rows, raised.clamp_(0, HIGHEST))
    return new


def _padded_event_step(
    weights: Tensor, pre: Tensor, post: Tensor, old: Traces, most_pre: int, most_post: int
) -> Traces:
    """Both parts come from the old weights, so an index that is listed twice does no harm."""
    new = _advanced(old, pre, post)
    rows, columns = _listed(post, most_post), _listed(pre, most_pre)
    in_rows = _changed(weights[rows], pre, post[rows], Traces(new.pre, new.post[rows]))
    in_columns = _changed(
        weights[:, columns], pre[columns], post, Traces(new.pre[columns], new.post)
    )
    weights[:, columns], weights[rows] = in_columns, in_rows
    return new


def _most_spikes(neurons: int, activity: float) -> int:
    """Fewer than one step in 10^11 has more."""
    mean = neurons * activity
    return min(neurons, math.ceil(mean + 7 * math.sqrt(mean) + 8))


def _listed(spikes: Tensor, length: int) -> Tensor:
    """The neurons that spiked, and then the last neuron until the list is full."""
    ranks = torch.arange(1, length + 1, device=spikes.device)
    return torch.searchsorted(spikes.cumsum(0), ranks).clamp(max=len(spikes) - 1)


def _advanced(old: Traces, pre: Tensor, post: Tensor) -> Traces:
    return Traces(TRACE_DECAY * old.pre + pre, TRACE_DECAY * old.post + post)


def _changed(weights: Tensor, pre: Tensor, post: Tensor, new: Traces) -> Tensor:
    change = POTENTIATION * torch.outer(post, new.pre) - DEPRESSION * torch.outer(new.post, pre)
    return (weights + change).clamp(0, HIGHEST)
