import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from spikefuse.errors import InputError
from spikefuse.stepping.delays import Delays, nearest_steps
from spikefuse.stepping.normal import from_words, normals
from spikefuse.stepping.rows import members, random_rows, row_numbers


def test_the_table_follows_the_inverse_distribution_into_the_tails():
    words = np.unique(np.geomspace(1, 2**31 - 1, 200_000).astype(np.uint32) | 1)
    exact = special.ndtri(words / 2**32)
    assert np.abs(from_words(words) - exact).max() < 2e-5 and exact[0] < -6.2
    np.testing.assert_array_equal(from_words(words | 0x80000000), -from_words(words))


def test_draws_are_normal_and_independent_of_their_neighbours():
    z = np.stack([normals(1001, step, seed=3) for step in range(200)])
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.01
    assert max(abs((z[1:] * z[:-1]).mean()), abs((z[:, 1:] * z[:, :-1]).mean())) < 0.008
    np.testing.assert_array_equal(normals(7, 5, seed=3), z[5, :7])


@pytest.mark.parametrize(
    ("kind", "shares"),
    [
        ("homogeneous", {20: 1}),
        ("narrow", {19: 1 / 4, 20: 1 / 2, 21: 1 / 4}),
        ("heterogeneous", dict.fromkeys(range(41), 1 / 40) | {0: 1 / 80, 40: 1 / 80}),
    ],
)
def test_delays_have_the_benchmarks_distributions(kind, shares):
    drawn = Delays.around(2, kind, 0.1).draw(10**6, np.random.default_rng(0))
    steps, counts = np.unique(drawn, return_counts=True)
    assert dict(zip(steps, counts / 10**6, strict=True)) == pytest.approx(shares, rel=0.04)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, "wide", 0.1), "`delays` is `homogeneous`, `narrow` or `heterogeneous`, not 'wide'"),
        ((2.05, "narrow", 0.1), "whole number of steps"),
        ((0, "narrow", 0.1), "from 1 to 254"),
        ((12.8, "heterogeneous", 0.1), "from 0 to 127"),
        ((2, "homogeneous", 0), "`dt_ms` must be at least"),
    ],
)
def test_delays_that_a_byte_cannot_hold_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Delays.around(*arguments)


def test_given_delays_round_to_the_nearest_step():
    assert list(nearest_steps([0, 0.049, 0.051, 25.5], 4, 0.1)) == [0, 0, 1, 255]
    for bad in ([-0.01], [25.6], [np.nan], ["2"], [1, 2]):
        with pytest.raises(InputError, match="`delays_ms`"):
            nearest_steps(bad, 1, 0.1)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 50), st.integers(0, 2**64 - 1))
def test_random_rows_have_each_pair_at_most_once(rows, columns, per_row, seed):
    starts, (found,) = random_rows(rows, columns, per_row, seed, lambda x, _: [x])
    pairs = row_numbers(starts) * columns + found
    assert len(starts) == rows + 1 and (np.diff(pairs) > 0).all()
    assert ((found >= 0) & (found < columns)).all()
    assert per_row < columns or len(found) == rows * columns
    some = np.arange(rows)[::-2]
    assert list(members(starts, some)) == [x for at in some for x in range(*starts[at : at + 2])]


def test_random_rows_have_binomial_degrees_across_their_pieces():
    starts, (found,) = random_rows(4000, 5000, 1000, 1, lambda x, _: [x])
    for degrees, trials in ((np.diff(starts), 5000), (np.bincount(found), 4000)):
        assert degrees.mean() == pytest.approx(trials * 0.2, rel=0.002)
        assert degrees.var() == pytest.approx(trials * 0.16, rel=0.08)
