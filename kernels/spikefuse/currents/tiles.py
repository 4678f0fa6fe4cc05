"""The edge order that spike_gradient.cu streams.

- A *pair* is a distinct (target, type). A *tile* is as many pairs as fit shared memory.
- A *segment* is a run of one column's edges within one tile. One lane adds it up.
- A *slice* is 32 segments of nearly equal length, which a warp walks in *steps*.
- A *chunk* is four steps, stored lane by lane so that a lane reads it with one load.
- A *part* is the run of chunks that one block handles.

Every segment costs an atomic, so pairs that share their source columns share tiles. Where the
type follows from the two cell classes, as in real models, segments are then several edges long.
In a large network they are not, and tiles are instead as many pairs as fit L2, for gather.cuh.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from spikefuse.currents.connectivity import Csr, run_offsets
from spikefuse.currents.pairs import number_pairs

LANES = 32
STEPS_PER_CHUNK = 4
_LONGEST_SEGMENT = 32  # bounds the padding beside a hub's segment
_PAIRS_PER_CHUNK_TIME = 15  # pairs that a block fills in the time it streams one chunk
_READS_PER_ATOMIC = 2  # of L2, in the time of an atomic that misses it


@dataclass(frozen=True)
class Tiles:
    tile_pairs: int
    pair_words: Tensor  # [pairs], in tile order
    warp_pairs: Tensor  # [pairs // lanes + 1]: every 32nd pair, in the order of their targets
    # Each edge's pair: int16 within its tile or, for tiles in L2, int32 among all pairs.
    rows: Tensor  # [chunks, lanes, steps]; the sign bit marks a slice's last step
    padding_row: int
    segment_columns: Tensor  # [slices + 1, lanes]; the kernel reads one slice ahead
    segment_slots: Tensor  # [slices, lanes]: the CSR slot of each segment's first edge
    slice_steps: Tensor  # [slices + 1]: first step of each slice
    chunk_slices: Tensor  # [chunks]: the slice under way as each chunk starts
    tile_chunks: Tensor  # [tiles + 1]: first chunk of each tile
    part_chunks: Tensor  # [parts + 1]: first chunk of each part
    part_tiles: Tensor  # [parts]: first tile of each part

    @property
    def in_l2(self) -> bool:
        return self.rows.dtype is torch.int32


def build_tiles(csr: Csr, tile_pairs: int, parts: int, l2_pairs: int | None = None) -> Tiles:
    """Tiles of `l2_pairs` instead, if those are faster. `csr` must have at least one edge."""
    columns = csr.slot_columns()
    pair_words, pairs, _ = number_pairs(csr, columns)
    row_dtype, padding_row = torch.int16, tile_pairs
    if l2_pairs and len(pair_words) < 2**31 and _l2_is_faster(columns, pairs, tile_pairs, l2_pairs):
        row_dtype, padding_row, tile_pairs = torch.int32, len(pair_words), l2_pairs
    tiles = pairs // tile_pairs
    slots, lengths = _cut_segments(columns, tiles)
    places, slice_lengths, tile_slices = _assign_slices(tiles[slots], lengths)
    slice_steps = run_offsets(slice_lengths)
    chunk_count = int(slice_steps[-1]) // STEPS_PER_CHUNK

    rows = torch.full(
        (chunk_count * STEPS_PER_CHUNK, LANES), padding_row, dtype=row_dtype, device=slots.device
    )
    steps = _count_to(len(pairs), slots) + (slice_steps[places // LANES] - slots).repeat_interleave(
        lengths
    )
    rows[steps, (places % LANES).repeat_interleave(lengths)] = (pairs % padding_row).to(row_dtype)
    rows[slice_steps[1:] - 1] |= torch.iinfo(row_dtype).min

    def by_place(values: Tensor, slices: int) -> Tensor:
        table = values.new_zeros(slices * LANES).index_copy_(0, places, values)
        return table.view(slices, LANES).to(csr.words.dtype)

    chunk_starts = _count_to(chunk_count + 1, slots) * STEPS_PER_CHUNK
    chunk_slices = torch.searchsorted(slice_steps, chunk_starts, right=True) - 1
    tile_chunks = slice_steps[tile_slices] // STEPS_PER_CHUNK
    fill_cost = min(tile_pairs, len(pair_words)) // _PAIRS_PER_CHUNK_TIME
    part_chunks = _balance_parts(chunk_slices.diff(), tile_chunks, fill_cost, parts)
    return Tiles(
        tile_pairs=tile_pairs,
        pair_words=pair_words.to(csr.words.dtype),
        warp_pairs=torch.cat([pair_words, pair_words[-1:]])[::LANES].argsort() * LANES,
        rows=rows.view(chunk_count, STEPS_PER_CHUNK, LANES).transpose(1, 2).contiguous(),
        padding_row=padding_row,
        segment_columns=by_place(columns[slots], len(slice_lengths) + 1),
        segment_slots=by_place(slots, len(slice_lengths)),
        slice_steps=slice_steps,
        chunk_slices=chunk_slices[:-1],
        tile_chunks=tile_chunks,
        part_chunks=part_chunks,
        part_tiles=torch.searchsorted(tile_chunks, part_chunks[:-1], right=True) - 1,
    )


def _l2_is_faster(columns: Tensor, pairs: Tensor, tile_pairs: int, l2_pairs: int) -> bool:
    small, large = (len(_cut_segments(columns, pairs // n)[0]) for n in (tile_pairs, l2_pairs))
    return _READS_PER_ATOMIC * (small - large) > len(pairs)


def _cut_segments(columns: Tensor, tiles: Tensor) -> tuple[Tensor, Tensor]:
    """The first CSR slot and the length of each segment."""
    opens_run = torch.ones_like(columns, dtype=torch.bool)
    opens_run[1:] = (columns[1:] != columns[:-1]) | (tiles[1:] != tiles[:-1])
    run_starts = opens_run.nonzero().flatten()[opens_run.cumsum(0) - 1]
    position_in_run = _count_to(len(columns), columns) - run_starts
    slots = (position_in_run % _LONGEST_SEGMENT == 0).nonzero().flatten()
    return slots, slots.diff(append=slots.new_tensor([len(columns)]))


def _assign_slices(tiles: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each segment's place (slice * LANES + lane), each slice's steps, each tile's first slice."""
    segments_per_tile = torch.bincount(tiles)
    slices_per_tile = (segments_per_tile + LANES - 1) // LANES
    tile_slices = run_offsets(slices_per_tile)
    by_length = (tiles * _LONGEST_SEGMENT - lengths).argsort(stable=True).argsort()
    places = by_length + (tile_slices * LANES - run_offsets(segments_per_tile))[tiles]

    # Shuffle within each tile, or one warp would get all the short slices and their atomics.
    slice_tiles = torch.repeat_interleave(slices_per_tile)
    scatter = _count_to(len(slice_tiles), tiles) * 2654435761 % 2**32
    shuffled = (slice_tiles << 32 | scatter).argsort().argsort()
    places = shuffled[places // LANES] * LANES + places % LANES

    steps = torch.zeros_like(slice_tiles).scatter_reduce_(0, places // LANES, lengths, "amax")
    # A tile's last slice is stretched to the end of its chunk.
    steps[tile_slices[1:] - 1] += -run_offsets(steps)[tile_slices].diff() % STEPS_PER_CHUNK
    return places, steps, tile_slices


def _balance_parts(flushes: Tensor, tile_chunks: Tensor, fill_cost: int, parts: int) -> Tensor:
    """Cut the chunks into runs of equal time, counting a flush as one more chunk."""
    cost = 1 + flushes
    cost[tile_chunks[:-1]] += fill_cost
    spent = cost.cumsum(0)
    shares = _count_to(parts + 1, cost) * spent[-1] // parts
    cuts: Tensor = torch.searchsorted(spent, shares, right=True).unique()
    return cuts


def _count_to(stop: int, like: Tensor) -> Tensor:
    return torch.arange(stop, device=like.device)
