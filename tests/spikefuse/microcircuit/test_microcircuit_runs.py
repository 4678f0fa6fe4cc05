from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from pytest import approx
from tests.support import microcircuit as known

from spikefuse import runtime
from spikefuse.errors import InputError
from spikefuse.microcircuit import Model, Simulation, Spikes, kernel_sources

SMALL = Model(scale=0.02, in_degree_scale=0.1)


def test_an_uncoupled_neuron_fires_with_the_interval_of_the_formula(device):
    spikes = Simulation(known.UNCOUPLED, device=device).run(0.1)
    assert known.intervals(spikes.step, spikes.neuron) == known.INTERVALS


def test_a_spike_moves_its_target_one_step_after_the_delay(device):
    spikes = Simulation(known.EXPLOSIVE, device=device).run(0.002)
    assert np.unique(spikes.step)[:2].tolist() == known.FIRST_STEPS


def test_runs_go_on_from_each_other_and_counts_agree_with_spikes(device):
    whole = Simulation(SMALL, seed=3, device=device).run(0.05)
    cut, counting = (Simulation(SMALL, seed=3, record=x, device=device) for x in (True, False))
    first, second = cut.run(0.02), cut.run(0.03)
    assert second.steps == range(200, 500) and cut.t_ms == approx(50) and len(second) > 50
    assert np.array_equal(np.r_[first.step, second.step], whole.step)
    assert np.array_equal(np.r_[first.neuron, second.neuron], whole.neuron)
    counted = [counting.run(x) for x in (0.02, 0.03)][1]
    assert not isinstance(counted, Spikes) and np.array_equal(counted.counts, second.counts)
    other = Simulation(SMALL, seed=4, device=device).run(0.05)
    assert not np.array_equal(other.counts, whole.counts)


@pytest.mark.parametrize("background", ["poisson", "constant"])
def test_the_listed_sources_are_all_that_a_run_loads(device, background):
    model, loader = replace(SMALL, background=background), f"load_{device}"
    with patch.object(runtime, loader, wraps=getattr(runtime, loader)) as load:
        Simulation(model, seed=7, device=device).run(0.001)
    loaded = {call.args[0] for call in load.call_args_list}
    assert len(loaded) == 2 and loaded <= set(kernel_sources(device, model=model))


@pytest.mark.parametrize("bad", [{"model": "full"}, {"record": 1}, {"seed": -1}])
def test_a_bad_argument_is_refused_by_its_name(bad):
    with pytest.raises(InputError, match=f"`{next(iter(bad))}`"):
        Simulation(**{"model": SMALL} | bad)


@pytest.mark.gpu
def test_the_full_model_fires_at_the_published_rates():
    """Those are of a single network too, and L23E and L5E vary most from one to the next."""
    simulation = Simulation(record=False, device="cuda")
    simulation.run(0.5)
    assert simulation.run(2).rates_hz == approx(Model().published_rates_hz, rel=0.08)
