"""The baselines: the fastest ways that we know to write the operation in eager torch.

They index with int32, keep only what the case needs, and sum in float32 as the operation requires.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fusebench.workload import Arrays
from fusebench.workloads.currents.calls import Call, Operands, timed_call
from fusebench.workloads.currents.parameters import Parameters

SpikeGradient = Callable[[Tensor], Tensor]


class _Edges:
    """The network sorted by column. Arms take what they need from it during set-up."""

    def __init__(self, inputs: Arrays, operands: Operands) -> None:
        columns, targets, types = (inputs[name].int() for name in ("columns", "targets", "types"))
        self.columns, order = columns.sort(stable=True)
        self.ids, self.targets, self.types = order.int(), targets[order], types[order]
        self.weights = operands.weights.detach()[order].to(operands.spikes.dtype).float()
        self.basis = operands.basis.float()
        self.neurons, self.column_count = operands.neurons, operands.spikes.shape[1]

    def by_column(self, indices: Tensor, values: Tensor, width: int) -> Tensor:
        return _csr(self.columns, indices, values, (self.column_count, width))

    def pairs(self) -> tuple[Tensor, Tensor]:
        """Each edge's (target, type) pair, and the basis as a [pairs, neurons * R] matrix."""
        keys, pairs = (self.types.long() * self.neurons + self.targets).unique(return_inverse=True)
        receptors = self.basis.shape[1]
        rows = torch.arange(len(keys), device=keys.device).repeat_interleave(receptors)
        indices = (keys % self.neurons * receptors)[:, None] + keys.new_tensor(range(receptors))
        values = self.basis[keys // self.neurons]
        shape = (_room_for(len(pairs), len(keys), self.column_count), self.neurons * receptors)
        return pairs, _csr(rows, indices.flatten(), values.flatten(), shape)


class _Gather:
    def __init__(
        self, edges: _Edges, operands: Operands, spike_gradient: SpikeGradient | None
    ) -> None:
        self.neurons, self.targets, self.types = edges.neurons, edges.targets, edges.types
        self.weights, self.spike_gradient = edges.weights, spike_gradient
        self.ids = edges.ids if operands.weights.requires_grad else edges.ids.new_empty(0)
        self.degrees = torch.bincount(edges.columns, minlength=edges.column_count)
        self.row_ends = self.degrees.cumsum(0)
        # Receptors first: torch gathers short rows several times slower than single values.
        self.basis = edges.basis.T.contiguous()

    def forward(self, spikes: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        batches, columns = (spikes > 0).nonzero(as_tuple=True)
        degrees = self.degrees.index_select(0, columns)
        ends = degrees.cumsum(0)
        count = int(ends[-1])
        events = torch.repeat_interleave(degrees, output_size=count)
        slots = (self.row_ends.index_select(0, columns) - ends).index_select(0, events)
        slots += torch.arange(count, device=spikes.device)
        rows = torch.add(
            self.targets.index_select(0, slots), batches.index_select(0, events), alpha=self.neurons
        )
        drive = self.basis.index_select(1, self.types.index_select(0, slots))
        drive *= spikes[batches, columns].index_select(0, events)
        currents = drive.new_zeros((len(spikes) * self.neurons, len(drive)))
        currents.index_add_(0, rows, (drive * self.weights.index_select(0, slots)).T)
        return currents, (slots, rows, drive)

    def backward(self, upstream: Tensor, saved: tuple[Tensor, ...]) -> tuple[Tensor | None, Tensor]:
        slots, rows, drive = saved
        # The long product goes first, so that the host enqueues the rest while it runs.
        spike_gradient = self.spike_gradient(upstream) if self.spike_gradient else None
        terms = upstream.T.index_select(1, rows).mul_(drive).sum(0)
        weight_gradient = torch.zeros_like(self.weights)
        return spike_gradient, weight_gradient.index_add_(0, self.ids.index_select(0, slots), terms)


class _Sparse:
    def __init__(self, edges: _Edges, operands: Operands) -> None:
        pairs, projection = edges.pairs()
        by_column = edges.by_column(pairs, edges.weights, len(projection))
        self.by_pair, self.to_receptors = _transposed(by_column), _transposed(projection)
        self.receptors, self.for_spikes = edges.basis.shape[1], operands.spikes.requires_grad
        if operands.weights.requires_grad:
            self.by_column, self.projection = by_column, projection
            self.edge_slots = edges.ids.argsort().int()

    def forward(self, spikes: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        activity = spikes.T.float().contiguous().clamp(min=0)
        currents = self.to_receptors @ (self.by_pair @ activity)
        return currents.T.contiguous().view(-1, self.receptors), (activity,)

    def backward(self, upstream: Tensor, saved: tuple[Tensor, ...]) -> tuple[Tensor | None, Tensor]:
        (activity,) = saved
        h = self.projection @ _batch_last(upstream, self.projection.shape[1])
        by_slot = torch.sparse.sampled_addmm(self.by_column, activity, h.T, beta=0).values()
        spike_gradient = (self.by_column @ h).T.contiguous() if self.for_spikes else None
        return spike_gradient, by_slot.index_select(0, self.edge_slots)


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, spikes: Tensor, weights: Tensor, method: _Gather | _Sparse) -> Tensor:
        currents, saved = method.forward(spikes)
        ctx.method = method
        ctx.save_for_backward(*saved)
        return currents.to(spikes.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return *ctx.method.backward(upstream.float(), ctx.saved_tensors), None


def prepare_gather(inputs: Arrays, parameters: Parameters) -> Call:
    return _prepare_event_driven(inputs, Operands(inputs, parameters), _over_pairs)


def prepare_per_receptor(inputs: Arrays, parameters: Parameters) -> Call:
    return _prepare_event_driven(inputs, Operands(inputs, parameters), _over_receptors)


def prepare_sparse(inputs: Arrays, parameters: Parameters) -> Call:
    operands = Operands(inputs, parameters)
    return _call(operands, _Sparse(_Edges(inputs, operands), operands))


def _prepare_event_driven(
    inputs: Arrays, operands: Operands, dense: Callable[[_Edges], SpikeGradient]
) -> Call:
    edges = _Edges(inputs, operands)
    return _call(
        operands, _Gather(edges, operands, dense(edges) if operands.spikes.requires_grad else None)
    )


def _call(operands: Operands, method: _Gather | _Sparse) -> Call:
    if operands.weights.requires_grad:
        return timed_call(
            operands, lambda: _Operation.apply(operands.spikes, operands.weights, method)
        )
    return timed_call(
        operands, lambda: method.forward(operands.spikes)[0].to(operands.spikes.dtype)
    )


def _over_pairs(edges: _Edges) -> SpikeGradient:
    pairs, projection = edges.pairs()
    by_column = edges.by_column(pairs, edges.weights, len(projection))
    width = projection.shape[1]
    return lambda upstream: (by_column @ (projection @ _batch_last(upstream, width))).T.contiguous()


def _over_receptors(edges: _Edges) -> SpikeGradient:
    neurons, columns = edges.neurons, edges.column_count
    shape = (_room_for(len(edges.targets), columns, neurons), neurons)
    first, *others = (
        _csr(edges.columns, edges.targets, edges.weights * receptor[edges.types], shape)
        for receptor in edges.basis.T
    )

    def gradient(upstream: Tensor) -> Tensor:
        by_receptor = upstream.unflatten(0, (-1, neurons)).permute(2, 1, 0).contiguous()
        total: Tensor = first @ by_receptor[0]
        for matrix, g in zip(others, by_receptor[1:], strict=True):
            total.addmm_(matrix, g)
        return total[:columns].T.contiguous()

    return gradient


def _room_for(entries: int, side: int, other_side: int) -> int:
    """Repeated edges can outnumber a small matrix's cells, which torch refuses, so it is padded."""
    return max(side, -(-entries // other_side))


def _batch_last(upstream: Tensor, width: int) -> Tensor:
    return upstream.view(-1, width).T.contiguous()


def _csr(sorted_rows: Tensor, indices: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    row_numbers = torch.arange(shape[0] + 1, dtype=sorted_rows.dtype, device=values.device)
    offsets = torch.searchsorted(sorted_rows, row_numbers, out_int32=True)
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR support a beta
        return torch.sparse_csr_tensor(
            offsets, indices.int(), values, shape, check_invariants=False
        )


def _transposed(matrix: Tensor) -> Tensor:
    """By hand, because torch's own conversion assumes that no entry is repeated."""
    rows = torch.repeat_interleave(matrix.crow_indices().diff())
    columns, order = matrix.col_indices().sort(stable=True)
    return _csr(columns, rows[order], matrix.values()[order], (matrix.shape[1], matrix.shape[0]))
