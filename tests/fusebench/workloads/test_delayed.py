"""The gates of `brunel` and `stdp`, on the library's simulators made wrong on purpose."""

import numpy as np
import pytest
from tests.support.project import default_config

from fusebench import InputError
from fusebench.api.binding import takes
from fusebench.gate.events import first_divergence
from fusebench.gate.limits import measured_limits, statistics_of
from fusebench.planning.plan import make_plan
from fusebench.workloads import brunel, connectome, stdp

RIGHT = {
    brunel: {"neurons": 1000, "duration_s": 0.5, "mean_mv": 27, "noise_mv": 0.33},
    stdp: {"input_count": 10_000, "duration_s": 0.5},
}


def outputs(package, replicate, **changes):
    parameters = package.WORKLOAD.parameters(**RIGHT[package] | changes)
    return package.WORKLOAD.reference.load()(parameters, [0], replicate)


def statistics(package, replicate, **changes):
    parameters = package.WORKLOAD.parameters(**RIGHT[package]).model_dump()
    return statistics_of(package.WORKLOAD, parameters, outputs(package, replicate, **changes))


@pytest.mark.parametrize(
    ("package", "wrongs"),
    [
        (brunel, [{"delays": "narrow"}, {"delay_ms": 1}, {"synapse_mv": -0.11}]),
        (stdp, [{"max_weight": 0.011}, {"rate_hz": 13}]),
    ],
)
def test_the_statistical_gate_passes_other_noise_but_no_other_model(package, wrongs):
    limits = measured_limits([statistics(package, replicate) for replicate in range(1, 33)])

    def passes(**changes):
        found = statistics(package, 99, **changes)
        return all(low <= found[name] <= high for name, (low, high) in limits.items())

    assert passes()
    assert [wrong for wrong in wrongs if passes(**wrong)] == []


@pytest.mark.parametrize(
    ("package", "wrong"),
    [
        (brunel, {"delay_ms": 2.1}),
        (brunel, {"synapse_mv": -0.1001}),
        (stdp, {"delays": "narrow"}),
        (stdp, {"max_weight": 0.01001}),
    ],
)
def test_the_trajectory_shows_a_small_fault(package, wrong):
    right, found = (outputs(package, 1, **changes)["spikes"] for changes in ({}, wrong))
    assert first_divergence(found, right, ["step", "neuron"]).startswith("it diverges at step")


def test_a_silent_arm_has_statistics_that_can_fail():
    parameters = brunel.WORKLOAD.parameters().model_dump()
    found = statistics_of(brunel.WORKLOAD, parameters, {"spikes": np.zeros((0, 2), np.int32)})
    assert found == {"rate_hz": 0, "spectral_peak_hz": 0}


@pytest.mark.parametrize(
    ("name", "case", "message"),
    [
        ("brunel", {"neurons": 1e7, "in_degree": 1e5}, r"needs [\d,.]+ GiB"),
        ("brunel", {"delay_ms": 13}, "`delay_ms` must be a whole number of steps"),
        ("brunel", {"duration_s": 0.10005}, "`duration` must be a whole number of steps"),
        ("brunel", {"delays": "wide"}, "'homogeneous', 'narrow' or 'heterogeneous'"),
        ("stdp", {"input_count": 1500}, "`input_count` must be a multiple of 1,000"),
        ("stdp", {"rate_hz": 2e4}, "`rate_hz` is from 0 to 10000"),
    ],
)
def test_a_case_that_cannot_run_is_refused_before_any_job(name, case, message):
    with pytest.raises(InputError, match=message):
        make_plan(default_config(device="cpu", workloads=[name], **{name: {"cases": [case]}}))


@pytest.mark.parametrize("package", [brunel, stdp, connectome])
def test_a_build_of_brian2cuda_serves_every_number_of_partitions(package):
    arm = package.WORKLOAD.arms["brian2cuda"]
    assert list(arm.after_build) == ["partitions"]
    assert takes(arm.prepare, "partitions") and not takes(arm.build, "partitions")
