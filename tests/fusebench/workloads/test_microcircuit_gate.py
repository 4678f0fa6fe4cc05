import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from tests.support import microcircuit as known

from fusebench import InputError
from fusebench.errors import UnsupportedError
from fusebench.gate.tolerances import criterion
from fusebench.workloads.microcircuit import WORKLOAD, fused, limits, peer
from fusebench.workloads.microcircuit.figures import figures
from fusebench.workloads.microcircuit.needs import needs, synaptic_events
from fusebench.workloads.microcircuit.parameters import WARM_UP_S, Parameters, model_of
from fusebench.workloads.microcircuit.statistics import Trains, statistics
from spikefuse.microcircuit import Model, Simulation

TENTH = Parameters(scale=0.1, in_degree_scale=0.1, record=True)
FIFTH = Parameters(scale=0.2, in_degree_scale=0.2, background="constant", record=True)


def missed(outputs, parameters=TENTH):
    """The kinds of statistic that lie outside their limits."""
    found = statistics(outputs, parameters)
    ends = limits.limits_of(parameters).items()
    return {name.partition("[")[0] for name, (low, high) in ends if not low <= found[name] <= high}


def simulated(parameters, device="cpu", **errors):
    simulation = Simulation(replace(model_of(parameters), **errors), device=device, threads=1)
    simulation.run(WARM_UP_S)
    return fused.outputs_of(simulation.run(1))


@pytest.fixture(scope="module")
def right():
    return simulated(TENTH)


def test_the_statistics_of_trains_that_are_known():
    step, neuron = np.array([[0, 100, 400, 5, 25, 45, 9000, 9100], [0, 0, 0, 1, 1, 1, 3, 3]])
    trains = Trains(step, neuron, 5, 0.1)
    assert trains.rates_hz().tolist() == [3, 3, 0, 2, 0]
    assert trains.irregularities() == approx([0.5, 0])
    counts = [np.bincount(step[neuron == x] // 20, minlength=500) for x in (0, 1, 3)]
    mean_correlation = np.corrcoef(counts)[np.triu_indices(3, 1)].mean()
    assert trains.synchrony() == approx(np.sqrt(1 + 2 * mean_correlation))
    together = Trains(np.tile([10, 700], 9), np.arange(9).repeat(2), 9, 0.1)
    assert together.synchrony() == approx(3)


def test_the_library_passes_with_a_seed_that_set_no_limit(right):
    assert len(limits.limits_of(TENTH)) == 24 and not missed(right)
    twice = {"step": np.r_[right["step"], right["step"] + 10_000]}
    twice["neuron"] = np.tile(right["neuron"], 2)
    longer = TENTH.model_copy(update={"duration_s": 2})
    assert statistics(twice, longer) == approx(statistics(right, TENTH))


def test_counts_are_checked_only_for_their_rates(right):
    counting = TENTH.model_copy(update={"record": False})
    counts = np.histogram(right["neuron"], model_of(TENTH).starts)[0]
    assert len(limits.limits_of(counting)) == 8 and not missed({"counts": counts}, counting)
    assert missed({"counts": 1.05 * counts}, counting) == {"rate_hz"}
    with pytest.raises(ValueError, match="each population"):
        statistics({"counts": counts[:1]}, counting)


def test_spikes_at_the_right_rates_fail_if_they_are_regular_synchronous_or_independent(right):
    rng, neuron = np.random.default_rng(0), np.sort(right["neuron"])
    counts = np.bincount(neuron)
    nth = np.arange(len(neuron)) - (counts.cumsum() - counts)[neuron]
    regular = (nth + rng.random(len(counts))[neuron]) * 10_000 // counts[neuron]
    assert missed({"step": regular.astype(int), "neuron": neuron}) == {"irregularity", "synchrony"}
    assert missed(right | {"step": right["step"] // 100 * 100}) == {"synchrony"}
    shifted = (right["step"] + rng.integers(10_000, size=len(counts))[right["neuron"]]) % 10_000
    assert "synchrony" in missed(right | {"step": shifted})
    with pytest.raises(ValueError, match="`step` must lie from 0 to 9,999"):
        statistics(right | {"step": right["step"] + 5000}, TENTH)


@pytest.mark.slow
@pytest.mark.parametrize("parameters", [TENTH, FIFTH], ids=["tenth", "fifth"])
@pytest.mark.parametrize(
    "errors",
    [
        {"inhibitory_gain": 4.4},
        {"tau_membrane_ms": 11},
        {"tau_synapse_ms": 0.6},
        {"inhibitory_delay_ms": 1.5},
        {"excitatory_delay_ms": 0.75},
    ],
    ids=str,
)
def test_a_wrong_constant_fails(parameters, errors):
    assert missed(simulated(parameters, **errors), parameters)


@pytest.mark.slow
def test_delays_without_spread_fail_at_a_fifth_though_a_tenth_cannot_tell():
    assert missed(simulated(FIFTH, delay_relative_sd=0), FIFTH)
    assert not missed(simulated(FIFTH), FIFTH)


@pytest.mark.gpu
@pytest.mark.parametrize("background", ["poisson", "constant"])
def test_the_full_scale_passes_and_a_wrong_gain_or_delay_does_not(background):
    full = Parameters(background=background, record=True)
    assert not missed(simulated(full, "cuda"), full)
    assert "rate_hz" in missed(simulated(full, "cuda", inhibitory_gain=4.4), full)
    assert "synchrony" in missed(simulated(full, "cuda", inhibitory_delay_ms=1.5), full)


def test_the_harness_accepts_all_limits_and_the_full_ones_centre_on_the_published_rates():
    for measured in json.loads(limits.FILE.read_text()).values():
        for low, high in measured.values():
            middle, reach = np.array([low + high]) / 2, (high - low) / 2
            assert criterion(middle, 1e-5, reach, "", False, WORKLOAD.gate.perturbation).sensitivity
    assert limits.expected_rates_hz(Parameters()) == approx(Model().published_rates_hz, rel=1e-4)


def test_a_case_without_limits_is_refused_with_those_that_have_them():
    with pytest.raises(InputError, match=r"no limits for scale=0\.3, .*one of: scale=0\.1, in_"):
        WORKLOAD.check(Parameters(scale=0.3))


def test_the_events_and_needs_follow_from_the_rates(right):
    model = model_of(TENTH)
    out_degrees = np.repeat(model.synapse_counts.sum(axis=0) / model.sizes, model.sizes)
    assert synaptic_events(TENTH) == approx(out_degrees[right["neuron"]].sum(), rel=0.05)
    full = needs(Parameters(duration_s=10))
    assert (full.barriers, full.host_bytes) == (49_999, 0)
    assert full.bytes_moved == approx(4 * 10 * 0.96e9, rel=0.02)


def test_the_figures_show_every_population(right):
    raster, rates, irregularity, correlations = figures(right, TENTH).values()
    assert raster.t_ms.max() < 200 and sum(raster.groups.values()) == 7717
    found = statistics(right, TENTH)
    assert rates.values["L5E"].mean() == approx(found["rate_hz[L5E]"])
    assert irregularity.values["L4I"].mean() == approx(found["irregularity[L4I]"])
    assert len(correlations.values["L4E"]) == 250 * 249 // 2


def test_nest_is_skipped_where_it_has_too_few_threads():
    with pytest.raises(UnsupportedError, match="at least 3 threads"):
        peer.Network(Model(), 0, threads=2)


@pytest.mark.slow
def test_nest_has_the_same_intervals_and_delays():
    pytest.importorskip("nest")
    spikes = peer.Network(known.UNCOUPLED, 0, 1).run(0.1, record=True).outputs
    assert known.intervals(**spikes) == known.INTERVALS
    spikes = peer.Network(known.EXPLOSIVE, 0, 1).run(0.002, record=True).outputs
    assert np.unique(spikes["step"])[:2].tolist() == known.FIRST_STEPS
