"""The formulas in plain torch: any device, and float64 too."""

import torch
from torch import Tensor

from spikefuse.currents.backend import Operands
from spikefuse.currents.connectivity import Connectivity


class PlainBackend:
    def __init__(self, connectivity: Connectivity, dtype: torch.dtype) -> None:
        csr = connectivity.csr
        self._neurons = connectivity.neuron_count
        self._sum_dtype = torch.promote_types(dtype, torch.float32)
        self._offsets = csr.offsets.long()
        self._edge_ids = csr.edge_ids.long()
        self._targets, self._types = csr.unpack(csr.words)
        self._columns = csr.slot_columns()

    def forward(self, operands: Operands) -> Tensor:
        spikes = operands.spikes
        basis = operands.basis.to(self._sum_dtype)
        slots, rows, activity = self._active_edges(spikes)
        weights = self._rounded(operands.weights[self._edge_ids[slots]], spikes.dtype)
        currents = basis.new_zeros(len(spikes) * self._neurons, basis.shape[1])
        currents.index_add_(0, rows, (activity * weights)[:, None] * basis[self._types[slots]])
        return currents.to(spikes.dtype)

    def backward(
        self, operands: Operands, upstream: Tensor, for_spikes: bool, for_weights: bool
    ) -> tuple[Tensor | None, Tensor | None]:
        spikes = operands.spikes
        basis, upstream = operands.basis.to(self._sum_dtype), upstream.to(self._sum_dtype)
        spike_gradient = weight_gradient = None
        if for_spikes:
            weights = self._rounded(operands.weights[self._edge_ids], spikes.dtype)
            weighted_basis = basis.T[:, self._types] * weights
            sums = upstream.new_zeros(spikes.shape)
            # One batch row at a time bounds the temporaries at [receptors, edges].
            for row, g in zip(sums, upstream.unflatten(0, (-1, self._neurons)), strict=True):
                row.index_add_(0, self._columns, (g.T[:, self._targets] * weighted_basis).sum(0))
            spike_gradient = sums.to(spikes.dtype)
        if for_weights:
            slots, rows, activity = self._active_edges(spikes)
            h = (upstream[rows] * basis[self._types[slots]]).sum(1)
            sums = h.new_zeros(len(self._edge_ids))
            sums.index_add_(0, self._edge_ids[slots], activity * h)
            weight_gradient = sums.to(operands.weights.dtype)
        return spike_gradient, weight_gradient

    def _rounded(self, weights: Tensor, dtype: torch.dtype) -> Tensor:
        return weights.to(dtype).to(self._sum_dtype)

    def _active_edges(self, spikes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each active edge's CSR slot, row of the currents, and source activity."""
        if spikes.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("a CUDA graph needs fused=True: plain shapes depend on the spikes")
        batches, columns = (spikes > 0).nonzero(as_tuple=True)
        ends = self._offsets[columns + 1]
        degrees = ends - self._offsets[columns]
        events = torch.repeat_interleave(degrees)
        slots = torch.arange(len(events), device=spikes.device) + (ends - degrees.cumsum(0))[events]
        rows = batches[events] * self._neurons + self._targets[slots]
        return slots, rows, spikes[batches, columns].to(self._sum_dtype)[events]
