"""The GeNN arms. Without noise, their models must give the references' very spikes."""

import numpy as np
import pytest

from fusebench import InputError
from fusebench.errors import UnsupportedError
from fusebench.workloads import brunel, connectome, microcircuit, stdp
from fusebench.workloads.common.genn import Options


def prepared(package, parameters, inputs, folder):
    pytest.importorskip("pygenn")
    arm = package.WORKLOAD.arms["genn"]
    for stage in (arm.build, arm.prepare):
        call = stage.load()(inputs, parameters, folder, "cpu", **arm.options)
    return call


def run_genn(*arguments):
    call = prepared(*arguments)
    first, second = call().outputs, call().outputs
    assert np.array_equal(first["spikes"], second["spikes"])  # each call starts afresh
    assert first["spikes"].flags.c_contiguous
    return first


def test_the_library_returns_spikes_in_the_same_layout():
    parameters = brunel.WORKLOAD.parameters(neurons=300, in_degree=100, duration_s=0.05)
    spikes = brunel.WORKLOAD.reference.load()(parameters, [0], 1)["spikes"]
    assert len(spikes) > 2 and spikes.flags.c_contiguous


@pytest.mark.slow
@pytest.mark.parametrize("delays", ["heterogeneous", "narrow", "homogeneous"])
def test_brunel_without_noise_is_the_reference(delays, tmp_path):
    case = {"neurons": 300, "in_degree": 100, "duration_s": 0.2, "noise_mv": 0}
    parameters = brunel.WORKLOAD.parameters(**case, delays=delays, precision="float64")
    found = run_genn(brunel, parameters, {}, tmp_path)
    right = brunel.WORKLOAD.reference.load()(parameters, [0], 0)
    assert len(right["spikes"]) > 600
    assert np.array_equal(found["spikes"], right["spikes"])


@pytest.mark.slow
def test_stdp_with_certain_inputs_is_the_reference(tmp_path):
    case = {"input_count": 80, "in_degree": 4, "rate_hz": 1e4, "max_weight": 0.02}
    parameters = stdp.WORKLOAD.parameters(**case, duration_s=0.0101, precision="float64")
    found = run_genn(stdp, parameters, {}, tmp_path)
    reference = stdp.WORKLOAD.reference.load()
    right = reference(parameters, [0], 0)
    assert len(right["spikes"]) > 50
    assert np.array_equal(found["spikes"], right["spikes"])
    # GeNN handles a step's spikes at the start of the next.
    earlier = reference(parameters.model_copy(update={"duration_s": 0.01}), [0], 0)
    assert len(np.unique(earlier["weights"])) > 10
    np.testing.assert_allclose(found["weights"], earlier["weights"], atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("scattered", [40, 1000])
def test_a_brain_with_certain_kicks_is_the_reference(scattered, tmp_path):
    case = {"neurons": 1000, "scattered": scattered, "rate_hz": 1e4, "duration_s": 0.05}
    parameters = connectome.WORKLOAD.parameters(**case, precision="float64")
    inputs = connectome.WORKLOAD.fixture.load()(parameters, {})
    found = run_genn(connectome, parameters, inputs, tmp_path)
    right = connectome.WORKLOAD.reference.load()(inputs, parameters, 0)
    assert len(np.unique(right["spikes"][:, 2])) > 100
    assert np.array_equal(found["spikes"], right["spikes"])


@pytest.mark.parametrize(("trials", "reason"), [(2, "only on a GPU"), (1024, "at most 1,023")])
def test_batches_that_cannot_run_are_skipped_with_a_reason(trials, reason, tmp_path):
    parameters = connectome.WORKLOAD.parameters(trials=trials)
    with pytest.raises(UnsupportedError, match=reason):
        run_genn(connectome, parameters, {}, tmp_path)


@pytest.mark.parametrize("threads", [-1, 1025])
def test_threads_per_spike_have_a_range(threads):
    with pytest.raises(InputError, match="`threads_per_spike` is from 1 to 1,024"):
        Options("cuda", threads)


@pytest.mark.slow
def test_the_microcircuit_is_within_the_limits_from_nest(tmp_path):
    workload = microcircuit.WORKLOAD
    parameters = workload.parameters(scale=0.1, in_degree_scale=0.1, record=True)
    outputs = prepared(microcircuit, parameters, {}, tmp_path)().outputs
    found = workload.gate.statistics.load()(outputs, parameters)
    limits = workload.gate.limits(parameters)
    assert len(limits) == 24
    assert [name for name, (low, high) in limits.items() if not low <= found[name] <= high] == []
