"""The GPU's edge layout, walked on the CPU in the order in which the kernel walks it."""

from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tests.support.currents import random_problem

from spikefuse.currents.tiles import LANES, STEPS_PER_CHUNK, build_tiles


def walk(tiles):
    """Yield (column, word, CSR slot) for each edge that a block would add."""
    rows, slice_steps = tiles.rows.tolist(), tiles.slice_steps.tolist()
    columns, slots = tiles.segment_columns.tolist(), tiles.segment_slots.tolist()
    words, bounds = tiles.pair_words.tolist(), tiles.part_chunks.tolist()
    mask, tile_offset = torch.iinfo(tiles.rows.dtype).max, 0 if tiles.in_l2 else tiles.tile_pairs
    for part, tile in enumerate(tiles.part_tiles.tolist()):
        for chunk in range(bounds[part], bounds[part + 1]):
            tile += chunk == int(tiles.tile_chunks[tile + 1])
            for lane in range(LANES):
                current = int(tiles.chunk_slices[chunk])
                for step, row in enumerate(rows[chunk][lane], chunk * STEPS_PER_CHUNK):
                    if (pair := row & mask) != tiles.padding_row:
                        slot = slots[current][lane] + step - slice_steps[current]
                        yield columns[current][lane], words[tile * tile_offset + pair], slot
                    current += row < 0


@given(
    neurons=st.integers(1, 60),
    columns=st.integers(1, 200),
    edges=st.integers(1, 1500),
    types=st.integers(1, 9),
    tile_pairs=st.sampled_from([5, 64, 6136]),
    parts=st.sampled_from([1, 7, 132]),
    l2_pairs=st.sampled_from([None, 70, 2**18]),
)
def test_every_edge_is_streamed_exactly_once(
    neurons, columns, edges, types, tile_pairs, parts, l2_pairs
):
    csr = random_problem(neurons, columns, edges, types=types).connectivity().csr
    expected = zip(csr.slot_columns().tolist(), csr.words.tolist(), range(edges), strict=True)
    assert Counter(walk(build_tiles(csr, tile_pairs, parts, l2_pairs))) == Counter(expected)


@pytest.mark.parametrize(
    ("edges", "l2_pairs", "in_l2"),
    [(1000, 500, True), (1000, None, False), (1000, 20, False), (40_000, 500, False)],
    ids=["short segments", "not offered", "still short", "long segments"],
)
def test_tiles_move_to_l2_only_where_that_saves_many_atomics(edges, l2_pairs, in_l2):
    csr = random_problem(1000, 100, edges, types=1).connectivity().csr
    assert build_tiles(csr, 4, 7, l2_pairs).in_l2 == in_l2
