import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tests.support.brains import random_network, wired, with_own_delays

from spikefuse.connectome import ClosedLoop, Experiment, Model, Simulation
from spikefuse.errors import InputError
from spikefuse.stepping.philox import kicks

NEURONS = 200


class Dense:
    """The model with all that a loop can set, in dense arrays."""

    def __init__(self, network, model, seed):
        self.k, self.model, self.seed, self.step = model.coefficients("float32"), model, seed, 0
        self.v, self.g = np.full(NEURONS, self.k.rest), np.zeros(NEURONS, np.float32)
        self.c0, self.given = np.full(NEURONS, self.k.c0), set()
        self.odds, self.wake = np.zeros((2, NEURONS), np.int64)
        self.driven, self.silenced = np.zeros((2, NEURONS), bool)
        self.network, self.due = network, np.zeros((2000, NEURONS))
        delays_ms = network.delayed.delays_ms if network.delayed else model.delay_ms
        self.delays = np.broadcast_to(np.rint(delays_ms * 10).astype(int), network.connections)

    def run(self, steps):
        k, network, counts, trace = self.k, self.network, 0, []
        for step in range(self.step, self.step + steps):
            trace.append(self.v.copy())
            awake = self.wake <= step
            self.v = np.where(awake, self.c0 + (k.cg * self.g + k.cv * self.v), self.v)
            self.g = np.where(awake, self.g * k.gd, self.g)
            fired = awake & (self.v > k.threshold)
            self.wake[fired] = step + np.where(self.driven, 0, self.model.refractory_steps)[fired]
            sent = (fired & ~self.silenced)[network.sources]
            places = step + self.delays[sent], network.targets[sent]
            np.add.at(self.due, places, network.weights[sent])
            self.g += awake * self.due[step].astype(np.float32) * k.synapse
            kicked = kicks(np.arange(NEURONS), self.odds, self.seed, 0, step, step + 1)[0]
            self.v[kicked | [(x, step) in self.given for x in range(NEURONS)]] += k.kick
            self.v[fired], self.g[fired], counts = k.reset, 0, counts + fired
        self.step += steps
        return counts, np.stack(trace)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    delay_ms=st.sampled_from([0.1, 1.8, 7, None]),
    runs=st.lists(st.sampled_from([1, 10, 18, 19, 45]), min_size=4, max_size=8),
    seed=st.integers(0, 2**64 - 1),
)
def test_every_setting_acts_as_in_a_dense_model(device, delay_ms, runs, seed):
    network, random = random_network(NEURONS, 20), np.random.default_rng(seed)
    network = network if delay_ms else with_own_delays(network, 3)
    model = Model(delay_ms=delay_ms or 1.8, synapse_mv=0.6)
    loop, dense = (
        ClosedLoop(network, model=model, seed=seed, device=device),
        Dense(network, model, seed),
    )
    for steps in runs:
        some = random.permutation(NEURONS)[:50].reshape(5, -1)
        driven, given, injected, silenced, calmed = (loop.neurons(x) for x in some)
        driven.activate(rates := random.integers(0, 3000, 10))
        dense.driven[some[0]], dense.odds[some[0]] = True, np.rint(rates * 1e-4 * 2**32)
        ahead = random.integers(0, 30, 10)
        new = [x for x in range(10) if (some[1, x], dense.step + ahead[x]) not in dense.given]
        given.send_spikes(new, ahead[new] * 1e-4)
        dense.driven[some[1]] = True
        dense.given |= {(some[1, x], dense.step + ahead[x]) for x in new}
        injected.inject(currents := random.uniform(-100, 300, 10))
        dense.c0[some[2]] = float(dense.k.c0) + (1 - float(dense.k.cv)) * (0.001 * currents)
        silenced.silence(flags := random.random(10) < 0.5)
        dense.silenced[some[3]] = flags
        calmed.deactivate(), calmed.unsilence()
        dense.driven[some[4]] = dense.odds[some[4]] = dense.silenced[some[4]] = 0
        dense.given = {x for x in dense.given if x[0] not in some[4]}
        watched = loop.neurons(chosen := random.permutation(NEURONS)[:20])
        watched.record()
        loop.run(steps * 1e-4)
        counts, trace = dense.run(steps)
        assert np.array_equal(watched.counts, counts[chosen])
        assert np.array_equal(watched.trace, trace[:, chosen])
    assert np.array_equal(loop.neurons(range(NEURONS)).v, dense.v)
    assert loop.t_s == pytest.approx(sum(runs) * 1e-4)


@pytest.mark.parametrize("precision", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_constant_rates_give_the_first_trial_of_a_simulation(device, precision):
    network, ids, options = random_network(9001, 12), range(0, 9001, 40), {"precision": precision}
    whole = Simulation(network, Experiment(activate=ids, rate_hz=400), device="cpu", **options)
    loop = ClosedLoop(network, device=device, threads=2, **options)
    loop.neurons(ids).activate(400)
    odd = loop.neurons(range(1, 9001, 2))
    for duration_s in (0.001, 0.0131, 0.001):
        loop.run(duration_s)
        counts = np.bincount(whole.run(duration_s).neuron, minlength=9001)
        assert np.array_equal(odd.counts, counts[1::2]) and np.array_equal(
            odd.v, whole.v[0, 0, 1::2]
        )
    assert odd.counts.any()


def test_a_current_holds_a_neuron_at_its_voltage():
    loop = ClosedLoop(wired(2), device="cpu")
    (cells := loop.neurons([1, 0])).inject([5, -20])
    loop.run(0.3)
    assert cells.v == pytest.approx([-0.047, -0.072], abs=1e-5) and not cells.counts.any()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda loop, x: x.activate([1, 2, 3]), "one number or 2"),
        (lambda loop, x: x.activate(np.nan), "from 0 to 10000"),
        (lambda loop, x: x.activate([1, 10_001]), "from 0 to 10000"),
        (lambda loop, x: x.inject("5"), "one number or 2"),
        (lambda loop, x: x.send_spikes([2], [0]), "from 0 to 1"),
        (lambda loop, x: x.send_spikes([0], [-1]), "count from now"),
        (lambda loop, x: x.send_spikes([0, 0], [0, 5e-5]), "two spikes within one step"),
        (lambda loop, x: x.trace, "record"),
        (lambda loop, x: loop.neurons([2]).counts, "after the last run"),
        (lambda loop, x: loop.neurons([0, 0]), "more than once"),
        (lambda loop, x: loop.neurons([9]), "not in the network: 9"),
        (lambda loop, x: loop.run(0.00015), "whole number of steps"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, cause):
    loop = ClosedLoop(wired(3), device="cpu")
    pair = loop.neurons([0, 1])
    loop.run(0.001)
    with pytest.raises(InputError, match=cause):
        call(loop, pair)
    loop.run(0.01)
    assert not pair.counts.any()
