import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusebench.api.blocks import BLOCK, copied, count_of, mapped, nudge, over_blocks

LARGE = 20 * BLOCK + 1  # enough for threads


@pytest.mark.parametrize("size", [0, 1, BLOCK, BLOCK + 1, LARGE])
def test_the_blocks_cover_an_array_once_and_in_order(size):
    parts = over_blocks(lambda block: range(size)[block], size)
    assert [x.start for x in parts] + [size] == [0] + [x.stop for x in parts]


@given(st.lists(st.integers(0, 4), max_size=4), st.randoms(), st.sampled_from([1, -1, 2]))
def test_a_copy_has_the_values_and_the_layout_of_numpys(shape, random, step):
    values = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    values = values.transpose(random.sample(range(len(shape)), len(shape)))
    values = values[::step] if shape else values
    ours, theirs = copied(values, np.float64), np.array(values, np.float64)
    assert np.array_equal(ours, theirs) and ours.dtype == theirs.dtype
    assert ours.flags.c_contiguous == theirs.flags.c_contiguous
    assert not np.shares_memory(ours, values)


@pytest.mark.filterwarnings("error")
def test_threads_give_the_same_values_and_no_warning():
    values = np.arange(2.0 * LARGE).reshape(2, -1).T
    assert np.array_equal(mapped(np.reciprocal, values)[1:], 1 / values[1:])
    assert count_of(lambda x: x % 2 == 0, values) == LARGE


def test_a_nudge_reaches_every_value_and_its_mirror_undoes_it():
    values = np.ones((2, LARGE)).T
    nudge(values, 1e-6, np.random.default_rng(1))
    assert (values != 1).all() and 9e-7 < np.abs(values - 1).max() <= 1e-6
    nudge(values, 1e-6, np.random.default_rng(1), mirrored=True)
    assert np.abs(values - 1).max() < 1e-15
