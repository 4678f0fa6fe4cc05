"""What only the GPU's driver does. The model itself is tested on every device elsewhere."""

import numpy as np
import pytest
from tests.support.brains import events, random_network, wired

from spikefuse.connectome import Connectome, Experiment, Model, Simulation, runner, simulate
from spikefuse.engine.circuits import broadcast, scatter, trials
from spikefuse.errors import InputError

SHIPPED_BLOCKS = {scatter: scatter.MOST_BLOCK, broadcast: broadcast.MOST_BLOCK}


@pytest.fixture(params=["either", "scatter"], autouse=True)
def delivery(request, monkeypatch):
    if request.param == "scatter":
        monkeypatch.setattr(broadcast.Broadcast, "fitting", lambda *arguments: None)


def use_shipped_blocks(monkeypatch):
    for module, block in SHIPPED_BLOCKS.items():
        monkeypatch.setattr(module, "MOST_BLOCK", block)


def assert_as_on_the_cpu(gpu, network, drive, durations_s, **options):
    ours, theirs = (Simulation(network, drive, device=x, **options) for x in (gpu, "cpu"))
    for duration_s in durations_s:
        spikes = ours.run(duration_s)
        assert events(spikes) == events(theirs.run(duration_s))
        assert np.array_equal(ours.v, theirs.v) and np.array_equal(ours.g, theirs.g)
    return spikes


def test_more_cells_than_resident_threads_with_hubs(gpu, monkeypatch):
    use_shipped_blocks(monkeypatch)
    network = random_network(100_003, 3)
    network.sources[:20_000] %= 3
    brain, drive = Connectome(network), Experiment(activate=range(0, 100_003, 20), rate_hz=900)
    spikes = assert_as_on_the_cpu(gpu, brain, drive, [0.015], trials=3)
    assert np.count_nonzero(spikes.neuron % 20) > 1000


@pytest.mark.parametrize(
    "neurons, count", [(1, 2), (17, 3), (61, 2), (129, 5), (1025, 3), (4099, 2)]
)
def test_block_groups_of_any_size_take_several_trials_in_turn(gpu, neurons, count):
    network = random_network(neurons)
    network.sources[: len(network.sources) // 4] %= 3
    drive = Experiment(activate=range(0, neurons, 2), rate_hz=2000, silence=[neurons // 2])
    assert len(assert_as_on_the_cpu(gpu, network, drive, (0.0007, 0.0036, 0.0041), trials=count))


@pytest.mark.parametrize("count", [2**15 - 1, 2**15, 1 - 2**15, -(2**20) - 1])
def test_a_count_of_any_size_arrives_whole(gpu, count):
    drive, model = Experiment(activate=[0], rate_hz=10_000), Model(synapse_mv=1e-7)
    assert_as_on_the_cpu(gpu, wired(2, (0, 1, count)), drive, [0.004], model=model)


def test_a_log_that_overflows_changes_neither_spikes_nor_later_arrivals(gpu, monkeypatch):
    monkeypatch.setattr(trials, "_SPARE_EVENTS", 1)
    network, drive = random_network(300), Experiment(activate=range(100), rate_hz=900)
    ours, theirs = (Simulation(network, drive, trials=2, device=x) for x in (gpu, "cpu"))
    for duration_s in (0.0011, 0.004, 0.02):
        spikes = ours.run(duration_s)
        assert len(spikes) > 600 * len(spikes.steps) / 1000 + 1
        assert events(spikes) == events(theirs.run(duration_s))


def test_batches_keep_their_own_state(gpu, monkeypatch):
    monkeypatch.setattr(trials, "_CELLS_AT_ONCE", 900)
    monkeypatch.setattr(trials, "_MOST_STEPS", 50)
    monkeypatch.setattr(trials, "_SPARE_EVENTS", 1)
    network, drive = random_network(300), Experiment(activate=range(100), rate_hz=900)
    assert_as_on_the_cpu(gpu, network, drive, (0.0011, 0.013), trials=7)


def test_experiments_keep_their_own_stimuli_across_batches(gpu, monkeypatch):
    monkeypatch.setattr(runner, "_STATE_BYTES_AT_ONCE", 7 * 45 * 12)
    monkeypatch.setattr(trials, "_CELLS_AT_ONCE", 4 * 45)
    experiments = [
        Experiment(name="quiet"),
        Experiment(name="a", activate=range(9), activate2=[30], rate2_hz=10_000, silence=[2, 40]),
        Experiment(name="b", activate=range(5, 25), rate_hz=400, silence=range(20, 33)),
    ]
    network = random_network(45)
    ours, theirs = (simulate(network, experiments, 0.03, trials=3, device=x) for x in (gpu, "cpu"))
    assert events(ours) == events(theirs) and set(ours.experiment) == {1, 2}


def test_the_longest_delay_and_the_last_steps(gpu):
    network, drive = random_network(70), Experiment(activate=range(30), rate_hz=500)
    model = Model(delay_ms=100, refractory_ms=100_000)
    ours, theirs = (Simulation(network, drive, model=model, device=x) for x in (gpu, "cpu"))
    ours._step = theirs._step = 2_000_000_000 - 2_501
    for duration_s in (0.0301, 0.22):
        assert events(spikes := ours.run(duration_s)) == events(theirs.run(duration_s))
    assert spikes.neuron.max() >= 30


def test_trials_that_cannot_fit_are_refused_before_any_allocation(gpu):
    with pytest.raises(InputError, match=r"needs [\d,.]+ GiB; this GPU has"):
        Simulation(wired(10**6), Experiment(), trials=10**5, device=gpu).run(1)
