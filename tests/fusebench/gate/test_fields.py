import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fusebench.gate.fields import compare, fails


def check(values, expected, rtol=0.1, atol=0.01):
    return compare(np.asarray(values), np.asarray(expected), rtol, atol)


@given(arrays("float32", 4), arrays("float32", 4), st.lists(st.booleans(), min_size=4, max_size=4))
def test_it_agrees_with_numpy(values, expected, copied):
    values, expected = np.where(copied, expected, values), expected.astype(np.float64)
    close = np.allclose(values, expected, rtol=0.1, atol=0.01, equal_nan=True)
    assert (check(values, expected).problem == "") == close


def test_headroom_is_the_worst_share_of_the_tolerance():
    assert check([1.0, 10.5], [1.0, 10.0], rtol=0.1, atol=1).worst == 0.25


def test_a_failure_says_how_many_where_and_how_far():
    expected = np.ones((3, 70_000))
    values = expected.copy()
    values[1, 69_999], values[2, 5] = 3, 42
    assert check(values, expected, rtol=0, atol=1).problem == (
        "2 of 210,000 values, first at [1, 69999] (3.0 instead of 1.0, 2x the tolerance), "
        "worst at [2, 5] (42.0 instead of 1.0, 41x the tolerance)"
    )


def test_places_hold_across_the_threads_of_a_large_field():
    expected = np.ones(5_000_001)
    values = expected.astype(np.float32)
    values[[200_000, 3_000_000, 5_000_000]] = 3, 9, 4
    assert check(values, expected, rtol=0, atol=1).problem == (
        "3 of 5,000,001 values, first at [200000] (3.0 instead of 1.0, 2x the tolerance), "
        "worst at [3000000] (9.0 instead of 1.0, 8x the tolerance), last at [5000000]"
    )
    assert fails(values, expected, 0, 1) and not fails(values, expected, 0, 8)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([np.nan, 1.0], [1.0, np.nan]),
        ([1e300], [np.inf]),
        ([-np.inf], [np.inf]),
        ([True], [False]),
        ([[1.0]], [1.0]),
    ],
)
def test_no_tolerance_excuses_these(values, expected):
    assert check(values, expected, rtol=1e6, atol=1e6).problem


def test_event_lists_of_unequal_length_are_compared_as_far_as_they_go():
    assert check([[0, 4], [2, 1]], [[0, 4], [1, 7], [2, 1]]).problem.endswith("first 1 rows agree")


def test_large_whole_numbers_are_compared_exactly():
    assert check([2**60 + 1], [2**60], rtol=0.5, atol=0.5).problem


def test_an_exact_field_says_how_far_too():
    assert check(np.uint8([1, 2]), np.uint8([1, 9])).problem.endswith("(2 instead of 9, off by 7)")


def test_text_in_place_of_numbers_is_a_finding():
    assert check("done", 1.0).check == "dtype"


@given(st.integers(0, 2**32), st.sampled_from([0, 1e-7, 1e-3]))
def test_the_worst_share_is_the_formulas(seed, error):
    random = np.random.default_rng(seed)
    expected = random.normal(size=300_000)  # more than one block
    values = (expected + error * random.normal(size=300_000)).astype(np.float32)
    shares = np.abs(values - expected) / (1e-6 + 1e-5 * np.abs(expected))
    found = compare(values, expected, 1e-5, 1e-6)
    assert found.worst == pytest.approx(shares.max()) and bool(found.check) == (error == 1e-3)
