"""Launches of spike_gradient.cu, on the tiles that suit the network."""

from pathlib import Path

import torch
from torch import Tensor

from spikefuse.currents.connectivity import Connectivity
from spikefuse.currents.tiles import LANES, Tiles, build_tiles
from spikefuse.runtime import CudaModule, Gpu, Stream, struct_packer
from spikefuse.runtime.modules import CudaKernel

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

_FILE = Path(__file__).with_name("spike_gradient.cu")
_Layout = struct_packer(_FILE, "Layout")
_SpikeGradient = struct_packer(_FILE, "currents_spike_gradient_")
_FillShadow = struct_packer(_FILE, "FillShadow")
_Project = struct_packer(_FILE, "Project")
_Gather = struct_packer(_FILE, "Gather")


def blocks(items: int, per_block: int) -> int:
    return -(-items // per_block)


def width_for(batch: int) -> int:
    return 1 if batch == 1 else 4 if batch <= 4 else 8


def reorder_weights(
    kernel: CudaKernel, tiles: Tiles, edge_ids: Tensor, masters: Tensor, copy: Tensor, stream: int
) -> None:
    """`kernel` calls `fill_shadow` of segments.cuh, for the rows of these tiles."""
    segments = tiles.segment_slots.numel()
    job = _FillShadow(
        rows=tiles.rows,
        slice_steps=tiles.slice_steps,
        segment_slots=tiles.segment_slots,
        segments=segments,
        padding_row=tiles.padding_row,
        edge_ids=edge_ids,
        masters=masters,
        shadow=copy,
    )
    kernel.launch((blocks(segments, _THREADS), 1, 1), _THREADS, job, stream)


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
        job = _SpikeGradient(
            layout=layout, weights=weights, upstream=upstream, basis=basis, batch=batch, sums=sums
        )
        self._in_shared[width].launch(
            (blocks(batch, width) * tiles.part_tiles.numel(), 1, 1),
            _TILE_THREADS,
            job,
            stream.handle,
            4 * width * (tiles.tile_pairs + 1),
        )

    def fill_shadow(self, masters: Tensor, copy: Tensor, stream: Stream) -> None:
        tiles = self.tiles
        name = "currents_gather_shadow" if tiles.in_l2 else "currents_tile_shadow"
        edge_ids = self._connectivity.csr.edge_ids
        reorder_weights(self._module.kernel(name), tiles, edge_ids, masters, copy, stream.handle)

    def _gather(
        self,
        weights: Tensor,
        upstream: Tensor,
        basis: Tensor,
        batch: int,
        sums: Tensor,
        stream: Stream,
    ) -> None:
        """For tiles in L2. Each group of batch rows refills the same table of projections."""
        tiles, width = self.tiles, width_for(batch)
        type_bits, neurons, columns = self._sizes
        pairs, chunks = len(tiles.pair_words), len(tiles.rows)
        table = sums.new_empty((pairs + 1, width))
        threads = blocks(chunks, _CHUNKS_PER_SHARE) * LANES * blocks(width, 4)
        groups = zip(
            upstream.view(batch, -1).split(width), sums.view(-1, columns * width), strict=True
        )
        project = self._module.kernel(f"currents_project_{width}")
        gather = self._module.kernel(f"currents_gather_{width}")
        for rows, own_sums in groups:
            job = _Project(
                pair_words=tiles.pair_words,
                warp_pairs=tiles.warp_pairs,
                pairs=pairs,
                type_bits=type_bits,
                neurons=neurons,
                upstream=rows,
                basis=basis,
                batch_rows=len(rows),
                h=table,
            )
            project.launch((blocks(pairs + 1, _THREADS), 1, 1), _THREADS, job, stream.handle)
            job = _Gather(
                rows=tiles.rows,
                segment_columns=tiles.segment_columns,
                chunk_slices=tiles.chunk_slices,
                chunks=chunks,
                share=_CHUNKS_PER_SHARE,
                weights=weights,
                h=table,
                sums=own_sums,
            )
            gather.launch((blocks(threads, _THREADS), 1, 1), _THREADS, job, stream.handle)

    def _layout(self) -> tuple[Tiles, bytes]:
        return self._connectivity.derived("tiles", self._build_layout)

    def _build_layout(self) -> tuple[Tiles, bytes]:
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
        type_bits, neurons, columns = self._sizes
        return tiles, _Layout(
            pair_words=tiles.pair_words,
            rows=tiles.rows,
            segment_columns=tiles.segment_columns,
            chunk_slices=tiles.chunk_slices,
            tile_chunks=tiles.tile_chunks,
            part_chunks=tiles.part_chunks,
            part_tiles=tiles.part_tiles,
            parts=len(tiles.part_tiles),
            pairs=len(tiles.pair_words),
            tile_pairs=tiles.tile_pairs,
            type_bits=type_bits,
            neurons=neurons,
            columns=columns,
        )
