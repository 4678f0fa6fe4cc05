"""Both passes on a GPU, on torch's current stream."""

import functools
import weakref
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from spikefuse.currents.backend import Operands
from spikefuse.currents.connectivity import Connectivity
from spikefuse.currents.dense import DenseKernels, blocks, width_for
from spikefuse.runtime import Source, Stream, load_cuda, struct_packer

# As in the kernels.
_THREADS = 256
_SPAN = 1024

_FILE = Path(__file__).with_name("events.cu")
_Network = struct_packer(_FILE, "Network")
_Forward = struct_packer(_FILE, "Forward")
_FinishBackward = struct_packer(_FILE, "FinishBackward")

_stream_with_handle = functools.cache(Stream)


class CudaBackend:
    """The connectivity's GPU must be current during each call."""

    def __init__(
        self, connectivity: Connectivity, dtype: torch.dtype, events: Source, dense: Source
    ) -> None:
        self._index = connectivity.device.index
        self._events = load_cuda(events, self._index)
        # It owns this backend; a cycle would keep device memory until the next collection.
        self._dense = DenseKernels(weakref.proxy(connectivity), load_cuda(dense, self._index))
        self._forward = self._events.kernel("currents_forward")
        self._finish_backward = self._events.kernel("currents_finish_backward")
        self._dtype = dtype
        self._csr_layout, self._tile_layout = ("csr", dtype), ("tiles", dtype)
        self._neurons, self._edges = connectivity.neuron_count, connectivity.edge_count
        self._csr = csr = connectivity.csr
        self._network = _Network(
            offsets=csr.offsets,
            words=csr.words,
            edge_ids=csr.edge_ids,
            type_bits=csr.type_bits,
            neurons=connectivity.neuron_count,
            columns=connectivity.column_count,
        )
        self._spans = blocks(connectivity.column_count, _SPAN)
        self._most_splits = blocks(connectivity.edge_count, self._spans * _SPAN)
        self._blocks_to_fill_gpu = 2 * self._events.gpu.multiprocessors

    def forward(self, operands: Operands) -> Tensor:
        spikes, weights, basis, shadow = operands
        stream = self.stream()
        batch = spikes.shape[0]
        currents = weights.new_empty((batch * self._neurons, basis.shape[1]))
        copy = None
        if shadow is not None:
            copy = shadow.copy(
                self._csr_layout, self._edges, self._dtype, self._fill_csr, _capture_id(stream)
            )
        output = currents.data_ptr()
        stream.zero(output, currents.nbytes)
        job = _Forward(
            network=self._network,
            spikes=spikes,
            basis=basis,
            masters=weights,
            shadow=copy,
            currents=output,
        )
        walkers = batch * self._spans
        self._forward.launch((walkers, self._splits(walkers), 1), _THREADS, job, stream.handle)
        return currents if self._dtype is torch.float32 else currents.to(self._dtype)

    def backward(
        self, operands: Operands, upstream: Tensor, for_spikes: bool, for_weights: bool
    ) -> tuple[Tensor | None, Tensor | None]:
        spikes, weights, basis, _ = operands
        stream = self.stream()
        batch, columns = spikes.shape
        weight_gradient = torch.empty_like(weights) if for_weights else None
        if weight_gradient is not None:
            stream.zero(weight_gradient.data_ptr(), 4 * self._edges)
        launch, transpose_blocks, width = self._finish_backward.launch, 0, 0
        spike_gradient = sums = None
        if for_spikes and batch and self._edges:
            width = self.width(batch)
            spike_gradient = sums = self._sum_tiles(operands, upstream, width, stream)
            if width > 1 or self._dtype is not torch.float32:
                spike_gradient = torch.empty_like(spikes)
                transpose_blocks = blocks(batch, width) * blocks(columns, _THREADS)
            elif for_weights:
                # One block only waits, so that later work on the stream finds both kernels done.
                transpose_blocks, width = 1, 0
            launch = self._finish_backward.launch_early
        elif for_spikes:
            spike_gradient = torch.zeros_like(spikes)
        event_blocks = batch * self._spans if for_weights else 0
        job = _FinishBackward(
            network=self._network,
            spikes=spikes,
            basis=basis,
            upstream=upstream,
            weight_gradient=weight_gradient,
            transpose_blocks=transpose_blocks,
            width=width,
            batch=batch,
            sums=sums,
            spike_gradient=spike_gradient,
        )
        grid = (transpose_blocks + event_blocks, self._splits(event_blocks), 1)
        launch(grid, _THREADS, job, stream.handle)
        return spike_gradient, weight_gradient

    def csr_weights(self, masters: Tensor) -> Tensor:
        copy = masters.new_empty(self._edges, dtype=self._dtype)
        self._fill_csr(masters, copy)
        return copy

    def width(self, batch: int) -> int:
        return width_for(batch)

    def spike_gradient_adder(
        self, masters: Tensor, basis: Tensor, upstream: Tensor, sums: Tensor
    ) -> Callable[[], None]:
        weights = masters.new_empty(self._dense.tiles.rows.numel(), dtype=self._dtype)
        self._fill_tiles(masters, weights)
        operands = (weights, upstream, basis, len(upstream), sums)
        return functools.partial(self._dense.add, *operands, self.stream())

    def stream(self) -> Stream:
        # torch.cuda.current_stream builds a Python object, which takes as long as a launch.
        return _stream_with_handle(torch._C._cuda_getCurrentRawStream(self._index))

    def _sum_tiles(
        self, operands: Operands, upstream: Tensor, width: int, stream: Stream
    ) -> Tensor:
        """The spike gradient as [groups, columns, width], before it is transposed."""
        batch, columns = operands.spikes.shape
        weights = operands.reordered(
            self._tile_layout,
            self._dense.tiles.rows.numel(),
            self._dtype,
            self._fill_tiles,
            _capture_id(stream),
        )
        sums = operands.weights.new_empty((blocks(batch, width) * width, columns))
        stream.zero(sums.data_ptr(), sums.nbytes)
        self._dense.add(weights, upstream, operands.basis, batch, sums, stream)
        return sums

    def _fill_csr(self, masters: Tensor, copy: Tensor) -> None:
        self._events.kernel("currents_csr_shadow").launch(
            (blocks(len(copy), _THREADS), 1, 1),
            _THREADS,
            (self._csr.edge_ids.data_ptr(), len(copy), masters.data_ptr(), copy.data_ptr()),
            self.stream().handle,
        )

    def _fill_tiles(self, masters: Tensor, copy: Tensor) -> None:
        self._dense.fill_shadow(masters, copy, self.stream())

    def _splits(self, walkers: int) -> int:
        """How many blocks share a span of columns. More than one helps where a few columns have
        many edges each, as in an input population, and would leave the GPU partly idle."""
        if not 0 < walkers < self._blocks_to_fill_gpu:
            return 1
        return min(self._most_splits, blocks(self._blocks_to_fill_gpu, walkers))


def _capture_id(stream: Stream) -> int:
    return stream.capture_id() if torch._C._cuda_isCurrentStreamCapturing() else 0
