"""The baselines: the library's plain cell under autograd, around the best stock currents."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fusebench.api.workload import Arrays
from fusebench.workloads.common.gpu_memory import require_gpu_memory
from fusebench.workloads.common.graphs import compiled
from fusebench.workloads.common.stock_currents import (
    Edges,
    Gather,
    Sparse,
    over_pairs,
    rounded,
    weight_terms,
)
from fusebench.workloads.training.fields import TRAINED
from fusebench.workloads.training.memory import stock_bytes
from fusebench.workloads.training.parameters import (
    DELAY_SLOTS,
    INPUT_CHUNK,
    RECEPTORS,
    Parameters,
)
from fusebench.workloads.training.step import Step, timed_step, unwired_network
from spikefuse.glif import Activity, Options, State
from spikefuse.glif.constants import Constants
from spikefuse.glif.plain import advance, unroll
from spikefuse.glif.state import Sequence


def prepare_eager(inputs: Arrays, parameters: Parameters, recompute: bool) -> Step:
    _require_memory(inputs, parameters, recompute, is_compiled=False)
    return _prepare(inputs, parameters, recompute, advance)


def prepare_compiled(inputs: Arrays, parameters: Parameters, recompute: bool) -> Step:
    _require_memory(inputs, parameters, recompute, is_compiled=True)
    return _prepare(inputs, parameters, recompute, compiled(advance))


def _require_memory(
    inputs: Arrays, parameters: Parameters, recompute: bool, is_compiled: bool
) -> None:
    sizes = len(inputs["rest_mv"]), len(inputs["recurrent_weights"])
    needed, least = (
        stock_bytes(parameters, *sizes, is_compiled=is_compiled, recompute=x)
        for x in (recompute, True)
    )
    advice = "" if recompute else f"; with the option `recompute` it needs {least / 2**30:,.2f} GiB"
    require_gpu_memory(needed, inputs["rest_mv"].device, advice)


def _prepare(
    inputs: Arrays, parameters: Parameters, recompute: bool, cells: Callable[..., Any]
) -> Step:
    dtype, device = getattr(torch, parameters.dtype), inputs["lgn"].device
    constants = Constants.of(unwired_network(inputs), Options(), device, torch.float32)
    neurons, basis = len(constants.leak), constants.basis.to(dtype)
    recurrent = _Recurrent(inputs, basis, recompute)
    external = _External(inputs, basis)
    trained: list[Tensor] = [nn.Parameter(inputs[name]) for name in TRAINED]
    signs = [1 - 2 * (weights < 0).to(torch.int8) for weights in trained]
    shapes = State.shapes(parameters.batch, neurons, DELAY_SLOTS, RECEPTORS)

    def simulate(forced: Tensor | None) -> Activity:
        from_spikes, from_inputs = recurrent.of(trained[0]), external.of(trained[1])
        sequence = Sequence(parameters.steps, dtype, (), forced, False, False)
        # Like every later state, so that the cell is compiled once.
        rest = [x.contiguous() for x in State.at_rest(shapes, constants.leak)]
        start = State._make([*(x.requires_grad_() for x in rest[:4]), *rest[4:]])

        def arrivals(step: int, spikes: Tensor) -> Tensor:
            return from_spikes(spikes) + from_inputs(step)

        with torch.autocast(device.type, enabled=False):  # casts would only add launches
            totals = unroll(constants, sequence, start, arrivals, cells)
        return totals.means(parameters.steps, dt_ms=1)

    @torch.no_grad()
    def constrain_signs() -> None:
        for weights, sign in zip(trained, signs, strict=True):
            weights.mul_(sign).clamp_(min=0).mul_(sign)

    return timed_step(trained, simulate, constrain_signs, parameters, neurons)


def _edges(inputs: Arrays, name: str, columns: Tensor, count: int, basis: Tensor) -> Edges:
    shape = (len(inputs["rest_mv"]), count)
    return Edges(inputs[f"{name}_targets"], columns, inputs[f"{name}_types"], basis, shape)


class _Recurrent:
    """The weights are reordered once for the sequence, and their gradient is summed in place."""

    def __init__(self, inputs: Arrays, basis: Tensor, recompute: bool) -> None:
        neurons = len(inputs["rest_mv"])
        columns = inputs["recurrent_sources"] + neurons * (inputs["delays_ms"].int() - 1)
        edges = _edges(inputs, "recurrent", columns, DELAY_SLOTS * neurons, basis)
        self.spike_gradient = over_pairs(edges)
        self.gather = Gather(edges, self.spike_gradient, for_weights=True)
        self.dtype, self.recompute = basis.dtype, recompute

    def of(self, masters: Tensor) -> Callable[[Tensor], Tensor]:
        self.gather.weights.copy_(rounded(masters, self.gather.ids, self.dtype))
        sums = torch.zeros_like(masters)
        link = _Unsort.apply(masters, sums, self.gather.ids)
        return lambda spikes: _Currents.apply(spikes, link, self, sums)


class _Unsort(torch.autograd.Function):
    """Every step depends on its result, so autograd comes here when the sums are complete."""

    @staticmethod
    def forward(ctx: Any, masters: Tensor, sums: Tensor, ids: Tensor) -> Tensor:
        ctx.sums, ctx.ids = sums, ids
        return masters.new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        return torch.zeros_like(ctx.sums).index_add_(0, ctx.ids, ctx.sums), None, None


class _Currents(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, spikes: Tensor, link: Tensor, owner: _Recurrent, sums: Tensor) -> Tensor:
        batches, columns = spikes.nonzero(as_tuple=True)
        slots, rows, drive = active = owner.gather.active_edges(batches, columns, None)
        ctx.owner, ctx.sums, ctx.total = owner, sums, len(slots)
        ctx.save_for_backward(
            *((batches, columns) if owner.recompute else (slots, rows, drive.to(owner.dtype)))
        )
        return owner.gather.currents(active, len(spikes))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        owner, active, upstream = ctx.owner, ctx.saved_tensors, upstream.contiguous()
        spike_gradient = owner.spike_gradient(upstream)
        if owner.recompute:
            active = owner.gather.active_edges(*active, None, ctx.total)
        ctx.sums.index_add_(0, active[0], weight_terms(upstream, active))
        return spike_gradient, None, None, None


class _External:
    """The LGN is a sparse product, and the few background sources a dense one. Neither waits."""

    def __init__(self, inputs: Arrays, basis: Tensor) -> None:
        self._lgn_counts, self._background_counts = inputs["lgn"], inputs["background"]
        lgn = _edges(inputs, "lgn", inputs["lgn_sources"], self._lgn_counts.shape[2], basis)
        lgn.weights.copy_(rounded(inputs["lgn_weights"], lgn.ids, basis.dtype))
        self._lgn = Sparse(lgn, for_spikes=False, for_weights=False)
        self._cells = (
            inputs["background_sources"].long() * lgn.neurons + inputs["background_targets"]
        )
        self._shares = basis.float()[inputs["background_types"].long()]
        self._neurons, self._dtype = lgn.neurons, basis.dtype

    def of(self, masters: Tensor) -> Callable[[int], Tensor]:
        """Steps must be asked for in order."""
        sources = self._background_counts.shape[2]
        weights = masters + (masters.to(self._dtype) - masters).detach()
        table = masters.new_zeros((sources * self._neurons, RECEPTORS))
        table = table.index_add_(0, self._cells, weights[:, None] * self._shares).view(sources, -1)
        ready: list[Tensor] = []

        def currents(step: int) -> Tensor:
            if not ready:
                lgn, background = (
                    x[step : step + INPUT_CHUNK]
                    for x in (self._lgn_counts, self._background_counts)
                )
                fixed = self._lgn.forward(lgn.flatten(0, 1))[0].view(-1, table.shape[1])
                total = torch.addmm(fixed, background.flatten(0, 1).float(), table)
                ready.extend(total.view(len(lgn), -1, RECEPTORS).unbind())
            return ready.pop(0)

        return currents
