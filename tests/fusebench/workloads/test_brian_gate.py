"""The gate of Brian2 scripts, on recordings that are made up so that the answers are known."""

import numpy as np
import pytest

from fusebench import InputError
from fusebench.workloads.brian import recordings
from fusebench.workloads.brian.recordings import Source, fields
from fusebench.workloads.brian.reference import limits, statistics, with_demands

DT_S, STEPS, NEURONS = 1e-4, 5000, 400


def spiking(steps, neurons):
    arrays = {"t": np.asarray(steps) * DT_S, "i": np.asarray(neurons)}
    return fields([Source("spikes", "m", arrays, (NEURONS, STEPS, DT_S))], np.asarray)


def poisson(seed, rate_hz=20, depth=0):
    """`depth` modulates the rate at 100 Hz, as a network's rhythm would."""
    rates = rate_hz * (1 + depth * np.sin(2 * np.pi * 100 * DT_S * np.arange(STEPS)))
    draws = np.random.default_rng(seed).random((STEPS, NEURONS), np.float32)
    return spiking(*np.nonzero(draws < DT_S * rates[:, None]))


def traced(values):
    return fields([Source("trace", "m", {"v": values}, [values.shape[1]])], np.asarray)


def misses(outputs, expected):
    found = statistics(outputs, expected)
    return {
        x: found[x] for x, (low, high) in limits(expected).items() if not low <= found[x] <= high
    }


@pytest.fixture(scope="module")
def noisy():
    return with_demands([], [poisson(seed) for seed in range(12)], "steps")


def test_other_seeds_pass(noisy):
    assert [misses(poisson(seed), noisy) for seed in range(100, 130)] == [{}] * 30


def test_a_higher_rate_fails(noisy):
    assert "m.rate_hz" in misses(poisson(100, rate_hz=24), noisy)


def test_a_rhythm_fails_although_the_rate_is_right(noisy):
    assert set(misses(poisson(100, depth=0.8), noisy)) == {"m.synchrony_1ms", "m.synchrony_5ms"}


def test_silence_fails_every_statistic(noisy):
    assert set(misses(spiking([], []), noisy)) == set(limits(noisy))


def test_a_recording_that_proves_nothing_is_refused():
    with pytest.raises(InputError, match="add a monitor, make the case longer"):
        with_demands([], [spiking([], [])] * 4, "steps")


@pytest.mark.parametrize(
    ("steps", "neurons", "first_wrong"),
    [
        ([10, 10, 700], [5, 3, 1], None),  # the order within a step is free
        ([10, 10, 701], [3, 5, 1], 700),
        ([10, 10, 699], [3, 5, 1], 699),
        ([10, 10, 700], [3, 4, 1], 10),
        ([10, 10], [3, 5], 700),
        ([10, 10, 700, STEPS - 1], [3, 5, 1, 0], STEPS - 1),
    ],
)
def test_without_noise_the_first_wrong_step_is_named(steps, neurons, first_wrong):
    expected = with_demands([spiking([10, 10, 700], [3, 5, 1])] * 3, [], "none")
    wrong = {} if first_wrong is None else {"m.equal_steps": first_wrong}
    assert misses(spiking(steps, neurons), expected) == wrong


def test_a_trace_may_differ_by_rounding_but_no_more():
    right = np.linspace(1, 2, 300).reshape(100, 3)
    expected = with_demands([traced(right * (1 + x)) for x in (0, 1e-11, -1e-11)], [], "none")
    assert misses(traced(right * (1 + 5e-11)), expected) == {}
    wrong = right.copy()
    wrong[40, 2] += 1e-7
    assert misses(traced(wrong), expected) == {"m.v.equal_samples": 40}


def test_where_rounding_parts_the_runs_only_their_start_must_be_equal():
    def parting(step, seed):
        rows = [poisson(x)["spikes.m"] for x in (0, seed)]
        return spiking(
            *np.vstack([rows[0][rows[0][:, 0] < step], rows[1][rows[1][:, 0] >= step]]).T
        )

    runs = [poisson(0), *(parting(1000, x) for x in range(1, 12))]
    expected = with_demands(runs, runs, "none")
    assert misses(parting(600, 50), expected) == {}
    assert set(misses(parting(300, 50), expected)) == {"m.equal_steps"}
    assert "m.rate_hz" in limits(expected)


def test_an_arm_that_drew_the_same_network_must_also_give_the_same_spikes():
    def drawn(seed, state):
        return poisson(seed) | {"draws": np.array([state])}

    expected = with_demands([drawn(0, 7)] * 3, [drawn(x, x) for x in range(12)], "set_up")
    assert misses(drawn(0, 7), expected) == {}
    assert set(misses(drawn(50, 7), expected)) == {"m.equal_steps"}
    assert misses(drawn(50, 8), expected) == misses(poisson(50), expected) == {}


def test_a_wrong_column_of_a_thinned_trace_is_noticed(monkeypatch):
    monkeypatch.setattr(recordings, "MOST_VALUES", 100)
    right = np.tile(np.arange(40.0), (10, 1))
    expected, wrong = with_demands([traced(right)] * 3, [], "none"), right.copy()
    wrong[7, 33] = 0
    assert traced(right)["trace.m.v"].shape == (10, 10)
    assert misses(traced(wrong), expected) == {
        "m.v.all.equal_samples": 7,
        "m.v.each.equal_values": 33,
    }
