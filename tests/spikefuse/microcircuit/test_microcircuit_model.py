import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from spikefuse.errors import InputError
from spikefuse.microcircuit import Model, Spikes


def test_the_full_model_has_the_published_sizes():
    model = Model()
    assert (model.neurons, model.synapses) == (77_169, 298_880_970)
    assert np.count_nonzero(model.synapse_counts) == 55
    # [target, source]: L5I sends nothing to L23E, and hears from it.
    assert model.synapse_counts[0, 5] == 0 < model.synapse_counts[5, 0]
    connected = -np.expm1(-model.synapse_counts[4, 5] / (4850 * 1065))
    assert connected == approx(0.3726, rel=1e-5)


def test_the_weights_and_delays_go_by_the_source():
    model = Model()
    assert model.weight_mean_pa[0, :4] == approx([87.81, -351.23, 175.62, -351.23], abs=0.005)
    assert model.weight_mean_pa[1:, 2] == approx(87.81, abs=0.005)
    assert model.weight_sd_pa[3, :2] == approx([8.781, 35.123], abs=0.001)
    assert model.delay_mean_ms[5, :2].tolist() == [1.5, 0.75]
    assert model.delay_sd_ms[5, :2].tolist() == [0.75, 0.375]


@given(tau_synapse_ms=st.floats(0.3, 5) | st.floats(11, 20), psp_mv=st.floats(0.01, 2))
def test_one_synapse_raises_the_voltage_by_the_psp(tau_synapse_ms, psp_mv):
    model = Model(tau_synapse_ms=tau_synapse_ms, psp_mv=psp_mv)
    step, v, current, peak = model.propagators, 0, model.weight_mean_pa[1, 0], 0
    for _ in range(300):
        v, current = step.membrane * v + step.synapse_to_membrane * current, step.synapse * current
        peak = max(peak, v)
    assert peak == approx(psp_mv, rel=1e-3)


def test_constant_input_is_the_mean_of_the_poisson_input():
    poisson, constant = Model(), Model(background="constant")
    assert poisson.background_rates_hz[[0, 6]].tolist() == [12_800, 23_200]
    assert not poisson.constant_currents_pa.any() and not constant.background_rates_hz.any()
    assert constant.constant_currents_pa[0] == approx(12_800 * 87.8085 * 0.0005)


@given(
    scale=st.floats(0.1, 1),
    hundredths=st.integers(1, 100),
    background=st.sampled_from(["poisson", "constant"]),
)
def test_scaling_keeps_the_mean_and_the_variance_of_the_input(scale, hundredths, background):
    def moments(model):
        arrivals_hz = model.synapse_counts / model.sizes[:, None] * model.published_rates_hz
        mean, variance = (
            (arrivals_hz * model.weight_mean_pa**power).sum(axis=1)
            + model.background_rates_hz * model.background_weight_pa**power
            for power in (1, 2)
        )
        return mean * model.tau_synapse_ms / 1000 + model.constant_currents_pa, variance

    mean, variance = moments(Model(background=background))
    found = moments(Model(scale=scale, in_degree_scale=hundredths / 100, background=background))
    # Sizes are rounded, and the mean is a small difference of large currents.
    assert found[0] == approx(mean, abs=4) and found[1] == approx(variance, rel=0.01)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("scale", x) for x in (0, 1e-4, 101, "1", float("nan"), True)),
        *(("in_degree_scale", x) for x in (0, 1.5)),
        ("background", "dc"),
        ("background_hz", -1),
        ("inhibitory_gain", -4),
        ("inhibitory_delay_ms", 0.05),
        ("refractory_ms", 2.05),
        ("reset_mv", -50),
        ("tau_synapse_ms", 10),
    ],
)
def test_a_bad_constant_is_refused_by_its_name(name, value):
    with pytest.raises(InputError, match=f"`{name}`"):
        Model(**{name: value})


def test_spikes_know_their_population_and_its_rate():
    neuron = np.array([0, 20_682, 20_683, 77_168], np.int32)
    spikes = Spikes.of(Model(), range(5000, 10_000), np.array([5000, 5001, 6000, 9999]), neuron)
    assert spikes.population.tolist() == [0, 0, 1, 7]
    assert spikes.t_ms == approx([500, 500.1, 600, 999.9])
    assert spikes.rates_hz == approx([4 / 20_683, 2 / 5834, 0, 0, 0, 0, 0, 2 / 2948])


def test_an_edit_of_a_derived_array_is_refused():
    model = Model(scale=0.1)
    values = [getattr(model, name) for name in dir(model) if not name.startswith("_")]
    arrays = [value for value in values if isinstance(value, np.ndarray)]
    assert len(arrays) == 12
    for array in arrays:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


@pytest.mark.parametrize("scale", [0, -1, 1e-4])
def test_too_small_a_scale_is_told_the_real_limit(scale):
    with pytest.raises(InputError, match=r"from 0\.001 to 100"):
        Model(scale=scale)
