"""Launches of events.cu and spike_gradient.cu, on torch's current stream."""

import weakref

import torch
from torch import Tensor

from spikefuse.currents.backend import Operands
from spikefuse.currents.connectivity import Connectivity
from spikefuse.currents.tiles import Tiles, build_tiles
from spikefuse.runtime import Gpu, Source, Stream, load_cuda, stream_on

# As in the kernels.
_THREADS = 256
_SPAN = 1024
_TILE_THREADS = 768
_WIDEST = 8

# Larger tiles leave too little of Hopper's L1 for the loads in flight.
_TILE_BYTES = 192 * 1024
# Below this, a second stream costs the host more than the overlap saves the GPU.
_OVERLAP_FROM_EDGE_VISITS = 256_000_000


def tile_pairs(gpu: Gpu) -> int:
    """How many pairs fit shared memory beside the padding row."""
    return min(_TILE_BYTES, gpu.shared_bytes_per_block) // (4 * _WIDEST) - 8


class CudaBackend:
    """The connectivity's GPU must be current during each call."""

    def __init__(
        self, connectivity: Connectivity, dtype: torch.dtype, events: Source, dense: Source
    ) -> None:
        self._index = connectivity.device.index
        self._events = load_cuda(events, self._index)
        self._dense = load_cuda(dense, self._index)
        # It owns this backend; a cycle would keep device memory until the next collection.
        self._connectivity: Connectivity = weakref.proxy(connectivity)
        self._dtype = dtype
        self._csr = csr = connectivity.csr
        self._network = (
            csr.offsets.data_ptr(),
            csr.words.data_ptr(),
            csr.edge_ids.data_ptr(),
            csr.type_bits,
            connectivity.neuron_count,
            connectivity.column_count,
        )
        self._spans = _blocks(connectivity.column_count, _SPAN)
        self._most_splits = _blocks(connectivity.edge_count, self._spans * _SPAN)
        self._blocks_to_fill_gpu = 2 * self._events.gpu.multiprocessors

    def forward(self, operands: Operands) -> Tensor:
        spikes, weights, basis, shadow = operands
        stream = self._stream()
        batch = spikes.shape[0]
        shape = (batch * self._connectivity.neuron_count, basis.shape[1])
        currents = weights.new_empty(shape)
        copy = 0
        if shadow is not None:
            size = self._connectivity.edge_count
            copy = shadow.copy(
                ("csr", self._dtype), size, self._dtype, self._fill_csr, _capture_id(stream)
            ).data_ptr()
        output = currents.data_ptr()
        stream.zero(output, 4 * shape[0] * shape[1])
        pointers = (spikes.data_ptr(), basis.data_ptr(), weights.data_ptr(), copy, output)
        self._events.kernel("currents_forward").launch(
            self._event_grid(batch), _THREADS, self._network + pointers, stream.handle
        )
        return currents if self._dtype is torch.float32 else currents.to(self._dtype)

    def backward(
        self, operands: Operands, upstream: Tensor, for_spikes: bool, for_weights: bool
    ) -> tuple[Tensor | None, Tensor | None]:
        stream = self._stream()
        batch = operands.spikes.shape[0]
        visits = batch * self._connectivity.edge_count
        overlap = for_spikes and for_weights and visits >= _OVERLAP_FROM_EDGE_VISITS
        weight_gradient = torch.empty_like(operands.weights) if for_weights else None
        # The weight gradient's blocks fill the SMs that the spike gradient's last wave leaves idle.
        handle = stream.fork() if overlap else stream.handle
        try:
            spike_gradient = (
                self._spike_gradient(operands, upstream, stream) if for_spikes else None
            )
            if weight_gradient is not None:
                stream.zero(weight_gradient.data_ptr(), weight_gradient.nbytes, on=handle)
                tensors = (operands.spikes, operands.basis, upstream, weight_gradient)
                arguments = (*self._network, *[tensor.data_ptr() for tensor in tensors])
                self._events.kernel("currents_weight_gradient").launch(
                    self._event_grid(batch), _THREADS, arguments, handle
                )
        finally:
            if overlap:
                stream.join()
        return spike_gradient, weight_gradient

    def _spike_gradient(self, operands: Operands, upstream: Tensor, stream: Stream) -> Tensor:
        batch, columns = operands.spikes.shape
        if batch == 0 or self._connectivity.edge_count == 0:
            return torch.zeros_like(operands.spikes)
        tiles, layout = self._tiles()
        weights = operands.reordered(
            ("tiles", self._dtype),
            tiles.rows.numel(),
            self._dtype,
            self._fill_tiles,
            _capture_id(stream),
        )
        width = 1 if batch == 1 else 4 if batch <= 4 else _WIDEST
        groups = _blocks(batch, width)
        sums = operands.weights.new_empty((groups * width, columns))
        stream.zero(sums.data_ptr(), sums.nbytes)
        pointers = (weights.data_ptr(), upstream.data_ptr(), operands.basis.data_ptr())
        self._dense.kernel(f"currents_spike_gradient_{width}").launch(
            (groups * tiles.part_tiles.shape[0], 1, 1),
            _TILE_THREADS,
            (*layout, *pointers, batch, sums.data_ptr()),
            stream.handle,
            shared_bytes=4 * width * (tiles.tile_pairs + 1),
        )
        if width == 1:
            return sums if self._dtype is torch.float32 else sums.to(self._dtype)
        gradient = torch.empty_like(operands.spikes)
        self._dense.kernel(f"currents_untile_{width}").launch(
            (groups * _blocks(columns, _THREADS), 1, 1),
            _THREADS,
            (sums.data_ptr(), batch, columns, gradient.data_ptr()),
            stream.handle,
        )
        return gradient

    def _tiles(self) -> tuple[Tiles, tuple[int, ...]]:
        return self._connectivity.derived("tiles", self._build_tiles)

    def _build_tiles(self) -> tuple[Tiles, tuple[int, ...]]:
        """The tiles, and the kernel's `Layout` structure that points at them."""
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("run one backward pass before capturing a CUDA graph")
        gpu = self._dense.gpu
        tiles = build_tiles(self._csr, tile_pairs(gpu), gpu.multiprocessors)
        tensors = (
            tiles.pair_words,
            tiles.rows,
            tiles.segment_columns,
            tiles.chunk_slices,
            tiles.tile_chunks,
            tiles.part_chunks,
            tiles.part_tiles,
        )
        sizes = (len(tiles.part_tiles), len(tiles.pair_words), tiles.tile_pairs)
        return tiles, (*[tensor.data_ptr() for tensor in tensors], *sizes, *self._network[3:])

    def _fill_csr(self, masters: Tensor, copy: Tensor) -> None:
        self._events.kernel("currents_csr_shadow").launch(
            (_blocks(len(copy), _THREADS), 1, 1),
            _THREADS,
            (self._csr.edge_ids.data_ptr(), len(copy), masters.data_ptr(), copy.data_ptr()),
            self._stream().handle,
        )

    def _fill_tiles(self, masters: Tensor, copy: Tensor) -> None:
        tiles, _ = self._tiles()
        segments = tiles.segment_slots.numel()
        layout = [x.data_ptr() for x in (tiles.rows, tiles.slice_steps, tiles.segment_slots)]
        weights = [x.data_ptr() for x in (self._csr.edge_ids, masters, copy)]
        self._dense.kernel("currents_tile_shadow").launch(
            (_blocks(segments, _THREADS), 1, 1),
            _THREADS,
            (*layout, segments, tiles.tile_pairs, *weights),
            self._stream().handle,
        )

    def _event_grid(self, batch: int) -> tuple[int, int, int]:
        """Few columns with many edges each, as in an input population, share a span's work."""
        blocks = batch * self._spans
        return blocks, min(self._most_splits, _blocks(self._blocks_to_fill_gpu, blocks or 1)), 1

    def _stream(self) -> Stream:
        # torch.cuda.current_stream builds a Python object, which takes as long as a launch.
        return stream_on(self._index, torch._C._cuda_getCurrentRawStream(self._index))


def _capture_id(stream: Stream) -> int:
    return stream.capture_id() if torch.cuda.is_current_stream_capturing() else 0


def _blocks(items: int, per_block: int) -> int:
    return -(-items // per_block)
