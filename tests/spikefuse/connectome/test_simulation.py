import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tests.support.brains import events, random_network, wired

from spikefuse.connectome import Connectome, Experiment, Model, Simulation, simulate
from spikefuse.errors import InputError
from spikefuse.stepping.philox import philox

EVERY_STEP = 10_000  # Hz
both_precisions = pytest.mark.parametrize("precision", ["float32", "float64"])


def assert_same_run(fused, plain, duration_s):
    spikes = fused.run(duration_s)
    assert events(spikes) == events(plain.run(duration_s))
    assert np.array_equal(fused.v, plain.v)
    np.testing.assert_allclose(fused.g, plain.g, rtol=0, atol=1e-37)  # subnormals are flushed
    return spikes


def test_philox_gives_its_published_test_vectors():
    assert philox((0, 0, 0, 0), 0).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    digits_of_pi = (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344), 0x299F31D0_A4093822
    assert philox(*digits_of_pi).tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize("delay", [1, 18, 45])
def test_a_spike_reaches_g_after_the_delay_and_v_one_step_later(way, delay):
    drive, model = Experiment(activate=[0], rate_hz=EVERY_STEP), Model(delay_ms=delay / 10)
    pair = Simulation(wired(2, (0, 1, 3)), drive, model=model, precision="float64", **way)
    assert pair.run((1 + delay) * 1e-4).step[0] == 1
    assert pair.g[0, 0, 1] == 0
    pair.run(1e-4)
    assert (pair.v[0, 0, 1], pair.g[0, 0, 1]) == pytest.approx((-0.052, 3 * 0.275e-3), rel=1e-12)
    pair.run(1e-4)
    rise = 3 * 0.275e-3 / 3 * (math.exp(-0.1 / 20) - math.exp(-0.1 / 5))
    assert pair.v[0, 0, 1] + 0.052 == pytest.approx(rise, rel=1e-9)


def test_arrivals_in_the_refractory_period_are_lost(way):
    drive = Experiment(activate=[0], rate_hz=EVERY_STEP)
    spikes = simulate(wired(2, (0, 1, 10_000)), drive, 0.01, **way)
    # Arrivals come on odd steps from 19. After the spike at 20, the first to count is that at 43.
    assert spikes.step[spikes.neuron == 1].tolist() == [20, 44, 68, 92]


def test_a_silenced_neuron_still_fires_but_reaches_nobody(way):
    chain = wired(3, (0, 1, 10_000), (1, 2, 10_000))
    drive = Experiment(activate=[0], rate_hz=EVERY_STEP, silence=[1])
    assert set(simulate(chain, drive, 0.01, **way).neuron) == {0, 1}


def test_each_set_fires_at_its_rate_and_an_id_given_twice_at_the_same():
    drive = Experiment(activate=[*range(200), *map(str, range(100))], rate_hz=200,
                       activate2=range(200, 300), rate2_hz=50)  # fmt: skip
    rates = np.bincount(simulate(wired(300), drive, 10).neuron).reshape(3, 100).mean(axis=1) / 10
    assert rates == pytest.approx([200 / 1.02, 200 / 1.02, 50 / 1.005], rel=0.015)


@both_precisions
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    neurons=st.sampled_from([1, 31, 33, 256, 257, 700]),
    delay=st.sampled_from([1, 2, 17, 18, 19, 31, 32, 33, 70]),
    refractory=st.sampled_from([0, 1, 2, 22]),
    reset_mv=st.sampled_from([-52, -60, -40]),
    seed=st.sampled_from([0, 1, 2**32, 2**64 - 1]),
    stretches=st.lists(st.integers(1, 120), min_size=1, max_size=3),
)
def test_fused_equals_plain(
    device, precision, neurons, delay, refractory, reset_mv, seed, stretches
):
    model = Model(delay_ms=delay / 10, refractory_ms=refractory / 10, reset_mv=reset_mv)
    drive = Experiment(activate=range(0, neurons, 3), rate_hz=900, silence=range(1, neurons, 5))
    network, options = random_network(neurons), {"model": model, "seed": seed, "trials": 2}
    fused = Simulation(network, drive, precision=precision, device=device, **options)
    plain = Simulation(network, drive, precision=precision, fused=False, **options)
    for steps in stretches:
        assert_same_run(fused, plain, steps * 1e-4)


@both_precisions
@pytest.mark.parametrize(("threads", "delay_ms"), [(1, 1.8), (2, 1.8), (3, 5)])
def test_threads_that_share_a_trial_give_the_same_spikes(precision, threads, delay_ms):
    network, drive = random_network(13_001, 10), Experiment(activate=range(0, 13_001, 7))
    options = {"precision": precision, "model": Model(delay_ms=delay_ms)}
    fused = Simulation(network, drive, device="cpu", threads=threads, **options)
    spikes = assert_same_run(fused, Simulation(network, drive, fused=False, **options), 0.04)
    assert np.count_nonzero(spikes.neuron % 7) > 1000


def test_no_spike_is_dropped_when_every_neuron_fires_on_every_step(device, monkeypatch):
    monkeypatch.setattr("spikefuse.engine.circuits.trials._SPARE_EVENTS", 50_000)
    neurons, steps = 9_001, 24
    model = Model(threshold_mv=-1e6, refractory_ms=0)
    spikes = simulate(
        random_network(neurons, 30),
        Experiment(),
        steps * 1e-4,
        model=model,
        threads=2,
        device=device,
    )
    assert np.array_equal(spikes.step * neurons + spikes.neuron, np.arange(neurons * steps))


def test_a_flood_of_arrivals_gives_the_same_spikes(device):
    network = Connectome(random_network(2_000, 600))
    drive = Experiment(activate=range(1_500), rate_hz=EVERY_STEP)
    fused = Simulation(network, drive, device=device)
    assert_same_run(fused, Simulation(network, drive, fused=False), 0.005)


def test_spikes_depend_on_seed_and_trial_but_not_on_device_cuts_or_company(device):
    network = random_network(300)
    one, other = Experiment(name="a", activate=range(20)), Experiment(name="b", activate=[40])
    whole = events(simulate(network, one, 0.6, trials=2, device="cpu", threads=1))
    cut = Simulation(network, one, trials=2, device=device)
    assert sorted(events(cut.run(0.0123)) + events(cut.run(0.5877))) == whole
    together = events(simulate(network, [other, one], 0.6, trials=20, threads=1, device=device))
    assert [[0, *x[1:]] for x in together if x[0] == 1 and x[1] < 2] == whole
    first, second = ([x[2:] for x in whole if x[1] == trial] for trial in (0, 1))
    assert first != second and whole != events(simulate(network, one, 0.6, trials=2, seed=1))


def test_a_copy_goes_on_as_the_original_does_and_leaves_it_alone():
    drive = Experiment(activate=range(40), rate_hz=900)
    original = Simulation(random_network(300), drive, trials=2, device="cpu")
    original.run(0.01), original.run(0.0013)
    copies = copy.deepcopy(original), pickle.loads(pickle.dumps(original))
    found = [(events(x.run(0.01)), events(x.run(0.01)), x.v.tolist()) for x in (*copies, original)]
    assert found[0] == found[1] == found[2] and found[0][0]


def test_rates_count_trials_in_which_a_neuron_was_silent():
    spikes = simulate(wired(3), Experiment(activate=[0, 2], rate_hz=8), 0.1, trials=12)
    counts = np.zeros((12, 3))
    np.add.at(counts, (spikes.trial, spikes.neuron), 1)
    rates = spikes.rates().to_pandas().set_index("flywire_id")
    assert not counts[:, 0].all() and rates.rate_hz.is_monotonic_decreasing
    assert rates.rate_hz[[0, 2]].tolist() == pytest.approx(counts.mean(axis=0)[::2] / 0.1)
    assert rates.rate_sd_hz[[0, 2]].tolist() == pytest.approx(counts.std(axis=0)[::2] / 0.1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda: Connectome(wired(2, (0, 1, 0.1), (1, 0, 0.1), (1, 1, 1e9))),
            "lose too many digits",
        ),
        (lambda: Connectome(wired(2, (0, 1, np.inf))), "NaN or infinite"),
        (lambda: Connectome(wired(2, (0, 1, 2**30), (1, 1, 2**30))), "receives more than"),
        (lambda: Connectome(wired(2, (0, 2, 1))), "cannot be simulated"),
        (lambda: Experiment(activate=[7.2e17]), "an integer or text"),
        (lambda: Experiment(activate="12"), "a list of ids"),
        (lambda: Experiment(rate_hz=-1), "negative"),
        (lambda: Experiment(rate_hz=np.nan), "finite"),
        (lambda: Experiment(activate=[1], activate2=["1"]), "two rates: 1"),
        (lambda: Model(delay_ms=0), "`delay_ms` must be a whole number"),
        (lambda: Model(refractory_ms=2.25), "`refractory_ms` must be a whole number"),
        (lambda: Model(tau_membrane_ms=1e-322), "at least"),
        (lambda: Model(tau_synapse_ms=20), "must differ"),
        (lambda: Model(kick_mv=1e99).coefficients("float32"), "overflow float32"),
        (lambda: simulate(wired(1), Experiment(), 0), "`duration` must be"),
        (lambda: simulate(wired(1), Experiment(), 1e308), "`duration` must be"),
        (lambda: simulate(wired(1), Experiment(), trials=0), "`trials`"),
        (lambda: simulate(wired(1), Experiment(), seed=-1), "`seed`"),
        (lambda: simulate(wired(1), Experiment(), precision="half"), "`precision`"),
        (lambda: simulate(wired(1), Experiment(), device="cuda:1"), "CUDA_VISIBLE_DEVICES"),
        (lambda: simulate(wired(1), Experiment(), device="cuda", fused=False), "only on the CPU"),
        (lambda: simulate(wired(1), [Experiment()] * 2), "a name of its own"),
        (lambda: simulate(wired(1), Experiment(activate=[0], rate_hz=2e4)), "one kick in each"),
        (
            lambda: Simulation(wired(10**6), Experiment(), trials=10**6, device="cpu").run(1),
            "needs .* GiB",
        ),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
