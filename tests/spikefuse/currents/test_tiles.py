"""The GPU's edge layout, walked on the CPU in the order in which the kernel walks it."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from tests.support.currents import random_problem

from spikefuse.currents.tiles import LANES, LAST_STEP, STEPS_PER_CHUNK, build_tiles


def walk(tiles):
    """Yield (column, word, CSR slot) for each edge that a block would add."""
    rows, slice_steps = tiles.rows.tolist(), tiles.slice_steps.tolist()
    columns, slots = tiles.segment_columns.tolist(), tiles.segment_slots.tolist()
    words, bounds = tiles.pair_words.tolist(), tiles.part_chunks.tolist()
    for part, tile in enumerate(tiles.part_tiles.tolist()):
        for chunk in range(bounds[part], bounds[part + 1]):
            tile += chunk == int(tiles.tile_chunks[tile + 1])
            for lane in range(LANES):
                current = int(tiles.chunk_slices[chunk])
                for step, row in enumerate(rows[chunk][lane], chunk * STEPS_PER_CHUNK):
                    if (pair := row & ~LAST_STEP) != tiles.tile_pairs:
                        slot = slots[current][lane] + step - slice_steps[current]
                        yield columns[current][lane], words[tile * tiles.tile_pairs + pair], slot
                    current += row < 0


@given(
    neurons=st.integers(1, 60),
    columns=st.integers(1, 200),
    edges=st.integers(1, 1500),
    types=st.integers(1, 9),
    tile_pairs=st.sampled_from([5, 64, 6136]),
    parts=st.sampled_from([1, 7, 132]),
)
def test_every_edge_is_streamed_exactly_once(neurons, columns, edges, types, tile_pairs, parts):
    csr = random_problem(neurons, columns, edges, types=types).connectivity().csr
    expected = zip(csr.slot_columns().tolist(), csr.words.tolist(), range(edges), strict=True)
    assert Counter(walk(build_tiles(csr, tile_pairs, parts))) == Counter(expected)
