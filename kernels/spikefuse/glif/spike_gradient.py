"""Launches of spike_gradient.cu, on the tiles that suit the network and the compute dtype."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from spikefuse.currents import Connectivity
from spikefuse.currents.dense import reorder_weights
from spikefuse.currents.tiles import LANES, Tiles, build_tiles
from spikefuse.runtime import CudaModule, struct_packer

FILE = Path(__file__).with_name("spike_gradient.cu")
# As in the kernels.
_THREADS = 256
_TILE_THREADS = 1024
_WIDEST = 8
_PIECE_BYTES = 16

# Larger tiles leave too little of Hopper's L1 for the loads in flight.
_TILE_BYTES = 192 << 10
_SUM_BYTES_IN_L2 = 12 << 20
_TILE_BYTES_IN_L2 = 12 << 20
_LONGEST_ROW_IN_L2 = 48  # bytes; longer rows make the tiles so small that atomics undo the gain
_CHUNKS_PER_SHARE = 16

_Problem = struct_packer(FILE, "Problem")
_InShared = struct_packer(FILE, "InShared")
_InL2 = struct_packer(FILE, "InL2")

# Takes the number of steps in `arrivals`, and the first one's first row of `pending`.
Adder = Callable[[int, int], None]


class SpikeGradient:
    """For a pathway with at least one edge, and passes of up to `steps` steps."""

    def __init__(
        self, pathway: Connectivity, module: CudaModule, dtype: torch.dtype, steps: int
    ) -> None:
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("run one backward pass before capturing a CUDA graph")
        self._module, self._csr = module, pathway.csr
        self._steps_in_l2 = min(steps, _LONGEST_ROW_IN_L2 // (_WIDEST * dtype.itemsize))
        self.tiles = self._built_tiles(dtype.itemsize, steps)

    def _built_tiles(self, item_bytes: int, steps: int) -> Tiles:
        gpu, csr = self._module.gpu, self._csr
        member_bytes = min(_TILE_BYTES, gpu.shared_bytes_per_block) // _WIDEST
        # With more parts the blocks move through the source groups together, whose sums fit L2.
        rounds = -(-4 * _WIDEST * (len(csr.offsets) - 1) // _SUM_BYTES_IN_L2)
        parts = rounds * max(1, gpu.multiprocessors // steps)
        if rounds > 1:
            # Both kinds of tile gain about as much from 16 bits, so the choice is that of float32.
            l2_pairs = _TILE_BYTES_IN_L2 // (_WIDEST * item_bytes * self._steps_in_l2)
            tiles = build_tiles(csr, member_bytes // 4 - 8, parts, l2_pairs)
            if tiles.in_l2 or item_bytes == 4:
                return tiles
        return build_tiles(csr, member_bytes // item_bytes - 8, parts)

    def adder(
        self, masters: Tensor, basis: Tensor, arrivals: Tensor, pending: Tensor, stream: int
    ) -> Adder:
        """`arrivals` and `pending` are those of `StepBack` in cell.h."""
        tiles, (_, batch, neurons, _) = self.tiles, arrivals.shape
        problem = partial(
            _Problem,
            pair_words=tiles.pair_words,
            rows=tiles.rows,
            weights=self._reordered(masters, basis.dtype, stream),
            segment_columns=tiles.segment_columns,
            chunk_slices=tiles.chunk_slices,
            basis=basis,
            pairs=len(tiles.pair_words),
            type_bits=self._csr.type_bits,
            neurons=neurons,
            batch=batch,
        )
        return (self._in_l2 if tiles.in_l2 else self._in_shared)(problem, arrivals, pending, stream)

    def _in_shared(
        self, problem: partial[bytes], arrivals: Tensor, pending: Tensor, stream: int
    ) -> Adder:
        tiles, (groups, _, _, width) = self.tiles, pending.shape
        kernel, parts = self._module.kernel(f"glif_sum_in_shared_{width}"), len(tiles.part_tiles)
        shared_bytes = (tiles.tile_pairs + 1) * width * arrivals.element_size()

        def add(steps: int, row: int) -> None:
            sums = _at(pending, 0, row)
            job = _InShared(
                problem=problem(arrivals=arrivals, pending=sums, steps=steps),
                tile_chunks=tiles.tile_chunks,
                part_chunks=tiles.part_chunks,
                part_tiles=tiles.part_tiles,
                parts=parts,
                tile_pairs=tiles.tile_pairs,
                group_floats=pending.stride(0),
            )
            grid = (groups * parts * steps, 1, 1)
            kernel.launch_early(grid, _TILE_THREADS, job, stream, shared_bytes)

        return add

    def _in_l2(
        self, problem: partial[bytes], arrivals: Tensor, pending: Tensor, stream: int
    ) -> Adder:
        """Each launch refills the same table of projections."""
        (groups, _, _, width), chunks = pending.shape, len(self.tiles.rows)
        table = arrivals.new_empty((len(self.tiles.pair_words) + 1, self._steps_in_l2, width))
        pieces = -(-width * arrivals.element_size() // _PIECE_BYTES)
        sum_threads = -(-chunks // _CHUNKS_PER_SHARE) * LANES * pieces
        threads_by_kernel = [
            (self._module.kernel(f"glif_project_to_l2_{width}"), len(table)),
            (self._module.kernel(f"glif_sum_in_l2_{width}"), sum_threads),
        ]

        def add_group(group: int, first: int, steps: int, row: int) -> None:
            source, sums = _at(arrivals, first, group * width), _at(pending, group, row + first)
            job = _InL2(
                problem=problem(arrivals=source, pending=sums, steps=steps),
                h=table,
                batch_rows=min(width, arrivals.shape[1] - group * width),
                chunks=chunks,
                share=_CHUNKS_PER_SHARE,
            )
            for kernel, threads in threads_by_kernel:
                kernel.launch_early(_grid(threads * steps), _THREADS, job, stream)

        def add(steps: int, row: int) -> None:
            for group in range(groups):
                for first in range(0, steps, self._steps_in_l2):
                    add_group(group, first, min(self._steps_in_l2, steps - first), row)

        return add

    def _reordered(self, masters: Tensor, dtype: torch.dtype, stream: int) -> Tensor:
        tiles, copy = self.tiles, torch.empty_like(self.tiles.rows, dtype=dtype)
        name = "glif_weights_for_l2" if tiles.in_l2 else "glif_weights_for_shared"
        reorder_weights(self._module.kernel(name), tiles, self._csr.edge_ids, masters, copy, stream)
        return copy


def _grid(threads: int) -> tuple[int, int, int]:
    return -(-threads // _THREADS), 1, 1


def _at(tensor: Tensor, first: int, second: int) -> int:
    """The address of `tensor[first, second]`."""
    offset = first * tensor.stride(0) + second * tensor.stride(1)
    return tensor.data_ptr() + offset * tensor.element_size()
