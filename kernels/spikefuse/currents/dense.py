"""Launches of spike_gradient.cu, on the tiles that suit the network."""

import torch
from torch import Tensor

from spikefuse.currents.connectivity import Connectivity
from spikefuse.currents.tiles import LANES, Tiles, build_tiles
from spikefuse.runtime import CudaModule, Gpu, Stream

# As in the kernels.
_THREADS = 256
_TILE_THREADS = 768
_WIDTHS = (1, 4, 8)

_ROW_BYTES = 4 * max(_WIDTHS)
# Larger tiles leave too little of Hopper's L1 for the loads in flight.
_TILE_BYTES = 192 * 1024
_SUM_BYTES_IN_L2 = 12 << 20
_TILE_BYTES_IN_L2 = 8 << 20
_CHUNKS_PER_SHARE = 16


def blocks(items: int, per_block: int) -> int:
    return -(-items // per_block)


def width_for(batch: int) -> int:
    return 1 if batch == 1 else 4 if batch <= 4 else 8


def _tile_pairs(gpu: Gpu) -> int:
    """How many pairs fit shared memory beside the padding row."""
    return min(_TILE_BYTES, gpu.shared_bytes_per_block) // _ROW_BYTES - 8


class DenseKernels:
    def __init__(self, connectivity: Connectivity, module: CudaModule) -> None:
        self._connectivity, self._module = connectivity, module
        self._sizes = (
            connectivity.csr.type_bits,
            connectivity.neuron_count,
            connectivity.column_count,
        )
        self._in_shared = {n: module.kernel(f"currents_spike_gradient_{n}") for n in _WIDTHS}

    @property
    def tiles(self) -> Tiles:
        return self._layout()[0]

    def add(
        self,
        weights: Tensor,
        upstream: Tensor,
        basis: Tensor,
        batch: int,
        sums: Tensor,
        stream: Stream,
    ) -> None:
        """Add the spike gradient to `sums`. `weights` are as `fill_shadow` orders them."""
        tiles, layout = self._layout()
        if tiles.in_l2:
            self._gather(weights, upstream, basis, batch, sums, stream)
            return
        width = width_for(batch)
        pointers = (weights.data_ptr(), upstream.data_ptr(), basis.data_ptr())
        self._in_shared[width].launch(
            (blocks(batch, width) * tiles.part_tiles.numel(), 1, 1),
            _TILE_THREADS,
            (*layout, *pointers, batch, sums.data_ptr()),
            stream.handle,
            4 * width * (tiles.tile_pairs + 1),
        )

    def fill_shadow(self, masters: Tensor, copy: Tensor, stream: Stream) -> None:
        tiles = self.tiles
        segments = tiles.segment_slots.numel()
        layout = [x.data_ptr() for x in (tiles.rows, tiles.slice_steps, tiles.segment_slots)]
        weights = [x.data_ptr() for x in (self._connectivity.csr.edge_ids, masters, copy)]
        name = "currents_gather_shadow" if tiles.in_l2 else "currents_tile_shadow"
        self._module.kernel(name).launch(
            (blocks(segments, _THREADS), 1, 1),
            _THREADS,
            (*layout, segments, tiles.padding_row, *weights),
            stream.handle,
        )

    def _gather(
        self,
        weights: Tensor,
        upstream: Tensor,
        basis: Tensor,
        batch: int,
        sums: Tensor,
        stream: Stream,
    ) -> None:
        """Groups of batch rows take turns with one table."""
        tiles, width = self.tiles, width_for(batch)
        type_bits, neurons, columns = self._sizes
        pairs, chunks = len(tiles.pair_words), len(tiles.rows)
        table = sums.new_empty((pairs + 1, width))
        of_pairs = (tiles.pair_words.data_ptr(), pairs, type_bits, neurons)
        edges = [x.data_ptr() for x in (tiles.rows, tiles.segment_columns, tiles.chunk_slices)]
        of_edges = (*edges, chunks, _CHUNKS_PER_SHARE, weights.data_ptr(), table.data_ptr())
        threads = blocks(chunks, _CHUNKS_PER_SHARE) * LANES * blocks(width, 4)
        groups = zip(
            upstream.view(batch, -1).split(width), sums.view(-1, columns * width), strict=True
        )
        for rows, own_sums in groups:
            self._module.kernel(f"currents_project_{width}").launch(
                (blocks(pairs + 1, _THREADS), 1, 1),
                _THREADS,
                (*of_pairs, rows.data_ptr(), basis.data_ptr(), len(rows), table.data_ptr()),
                stream.handle,
            )
            self._module.kernel(f"currents_gather_{width}").launch(
                (blocks(threads, _THREADS), 1, 1),
                _THREADS,
                (*of_edges, own_sums.data_ptr()),
                stream.handle,
            )

    def _layout(self) -> tuple[Tiles, tuple[int, ...]]:
        return self._connectivity.derived("tiles", self._build_layout)

    def _build_layout(self) -> tuple[Tiles, tuple[int, ...]]:
        """The tiles, and the kernel's `Layout` structure that points at them."""
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("run one backward pass before capturing a CUDA graph")
        gpu = self._module.gpu
        # With more parts the blocks move through the source groups together, whose sums fit L2.
        rounds = blocks(_ROW_BYTES * self._connectivity.column_count, _SUM_BYTES_IN_L2)
        # While all sums fit L2, atomics are about as cheap as reads.
        l2_pairs = _TILE_BYTES_IN_L2 // _ROW_BYTES if rounds > 1 else None
        parts = rounds * gpu.multiprocessors
        tiles = build_tiles(self._connectivity.csr, _tile_pairs(gpu), parts, l2_pairs)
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
        return tiles, (*[tensor.data_ptr() for tensor in tensors], *sizes, *self._sizes)
