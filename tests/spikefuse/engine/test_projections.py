"""Synapses with a `count` are the same wherever they are drawn, and have their distributions."""

import pickle

import numpy as np
import pytest
from scipy import stats
from tests.support.emulator import GPUS, device_for

from spikefuse import engine
from spikefuse.engine.circuits import broadcast, partition
from spikefuse.errors import InputError

SIZE = 150


def counters(size=SIZE):
    """Neuron i fires in step i, so the sums tell who sent what, and when it arrived."""
    return engine.Population(
        size,
        state={"sum": 0},
        integers=["sum"],
        threshold="step == i",
        inputs=["a", "b"],
        receive="sum += (a + 3 * b) * int(step);",
    )


def drawn(cells, count=3000, sources=range(20, 90), targets=range(50, SIZE), **given):
    usual = {
        "delay_ms": engine.Normal(0.6, 0.4, low=0.05, high=1.4),
        "parameters": {"w": engine.Normal(-20, 30, high=9)},
        "integers": ["w"],
        "on_pre": "a_post += w",
    }
    return engine.Synapses(cells, cells, sources, targets, count=count, **usual | given)


def plain(cells, **given):
    return drawn(cells, parameters={}, integers=[], on_pre="b_post += 1", **given)


def expected_sums(simulation, parts):
    sums = np.zeros(SIZE)
    for part in parts:
        sources, targets, delay_ms = simulation.edges(part)
        weights = simulation.get(part, "w")[0] if part.parameters else 3
        np.add.at(sums, targets, weights * (sources + np.rint(10 * delay_ms)))
    return sums


@pytest.mark.parametrize("where", ["cpu", *GPUS])
def test_each_device_draws_the_synapses_that_the_host_reports(where, monkeypatch):
    device, cells = device_for(where, monkeypatch), counters()
    parts = [drawn(cells), plain(cells, count=0), plain(cells, sources=range(SIZE), delay_ms=0.1)]
    monkeypatch.setattr(partition, "_SYNAPSES_AT_ONCE", 1000)
    for scatters in (False, True)[: 1 + (device != "cpu")]:
        if scatters:
            monkeypatch.setattr(broadcast.Broadcast, "fitting", lambda *arguments: None)
        simulation = engine.Simulation([cells, *parts], seed=2**63 + 1, device=device, workers=3)
        assert simulation.is_circuit
        simulation.run(0.018)
        expected = expected_sums(simulation, parts)
        assert expected[50:].all()
        np.testing.assert_array_equal(simulation.get(cells, "sum")[0], expected)


@pytest.mark.parametrize("other", ["listed synapses", "a second value", "a recorder", "a pickle"])
def test_the_rest_of_the_model_does_not_change_what_is_drawn(other):
    cells = counters()
    alone = engine.Simulation([cells, part := drawn(cells)], device="cpu")
    more = []
    if other == "listed synapses":
        more = [engine.Synapses(cells, cells, [0], [0], on_pre="a_post += 0")]
    elif other == "a second value":
        part = drawn(cells, parameters={"x": engine.Normal(0, 1), **part.parameters})
    elif other == "a recorder":
        more = [engine.StateRecorder(part, "w", indices=[2999])]
    simulation = engine.Simulation([cells, part, *more], device="cpu")
    if other == "a pickle":
        simulation, cells, part = pickle.loads(pickle.dumps((simulation, cells, part)))
    simulation.run(0.018)
    (first,) = alone._built.edges
    np.testing.assert_array_equal(simulation.edges(part), alone.edges(first))
    np.testing.assert_array_equal(
        simulation.get(cells, "sum")[0], expected_sums(simulation, [part])
    )


def test_ends_are_uniform_and_values_are_cut_normals_and_all_are_independent():
    cells, count = counters(), 60_000
    values = {"x": engine.Normal(2, 3, low=1), "y": engine.Normal(-1, 0.5), "z": 4}
    parts = [drawn(cells, count, parameters=values, integers=[], on_pre="b_post += 1")]
    parts.append(drawn(cells, count))
    simulation, other = (engine.Simulation([cells, *parts], seed=x, device="cpu") for x in (1, 2))
    sources, targets, delay_ms = simulation.edges(parts[0])
    x, y, z = (simulation.get(parts[0], name)[0] for name in values)
    assert len(sources) == count
    assert (z == 4).sum() == count
    assert (set(sources), set(targets)) == (set(range(20, 90)), set(range(50, SIZE)))
    steps = np.bincount(np.rint(10 * delay_ms).astype(int))
    shares = np.diff(stats.truncnorm(-5.5 / 4, 2, 6, 4).cdf(np.arange(0.5, 15)))
    assert steps[0] == 0
    fits = [
        stats.chisquare(np.bincount(sources)[20:]),
        stats.chisquare(np.bincount(targets)[50:]),
        stats.chisquare(steps[1:], count * shares),
        stats.kstest(x, stats.truncnorm(-1 / 3, np.inf, 2, 3).cdf),
        stats.kstest(y, stats.norm(-1, 0.5).cdf),
    ]
    assert min(x.pvalue for x in fits) > 0.001
    twins = simulation.edges(parts[1]).targets, other.edges(parts[0]).targets
    correlations = np.corrcoef([sources, targets, delay_ms, x, y, *twins])
    assert abs(correlations - np.eye(7)).max() < 4 / count**0.5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"count": -1}, "`count` is a whole number"),
        ({"count": 2**31}, "`count` is a whole number"),
        ({"sources": [0, 1]}, r"`sources` of `synapses` is a range .* within range\(150\)"),
        ({"targets": range(151)}, "`targets` of `synapses` is a range"),
        ({"targets": range(0, 9, 2)}, "adjacent neurons"),
        ({"sources": range(0)}, "is a range"),
        ({"delay_ms": engine.Normal(1, 1)}, "may be drawn from -5.* takes `low`"),
        ({"delay_ms": [1, 2]}, "`delay_ms` of `synapses` is a Normal or the same for all"),
        ({"parameters": {"w": np.ones(3000)}}, "`w` of `synapses` is a Normal or the same"),
        ({"parameters": {"w": engine.Normal(0, 1e9)}}, "does not fit into int32"),
        ({"parameters": {"w": engine.Normal(0, 1, low=5)}}, "less than 0.01% lies within"),
        ({"parameters": {"w": engine.Normal(0.1, 0.01)}}, "move its mean from 0.1 towards 0"),
        ({"count": 800.0}, r"write round\(800\)"),
        ({"integers": []}, "list `w` in `integers`"),
        ({"count": None, "sources": [0], "targets": [0]}, "Synapses with a `count`"),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(given, message):
    cells = counters()
    with pytest.raises(InputError, match=message):
        engine.Simulation([cells, drawn(cells, **given)], device="cpu")


@pytest.mark.parametrize(
    "given",
    [{"sd": -1}, {"mean": "1"}, {"low": 2, "high": 1}, {"sd": 0, "low": 1}, {"low": np.nan}],
)
def test_a_normal_without_values_is_refused(given):
    with pytest.raises(InputError):
        engine.Normal(**{"mean": 0, "sd": 1} | given)
