"""What the workloads `brunel` and `stdp` share: parameters, noise, arms and the gate."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from fusebench import Arm, Deferred, Gate
from fusebench.api.workload import Arrays
from fusebench.settings import Amount, Count, PositiveAmount, PositiveCount, Settings
from fusebench.workloads.common.simulators import (
    as_bad_config,
    brian2_arm,
    brian2cuda_arm,
    genn_arm,
    replicate_seed,
    require_reference_memory,
    state_tolerances,
)
from spikefuse.stepping.clock import next_steps
from spikefuse.stepping.delays import DelayKind, Delays

DT_MS = 0.1


class DelayedParameters(Settings):
    delays: DelayKind = "heterogeneous"
    delay_ms: Amount = 2
    in_degree: Annotated[PositiveCount, Field(le=100_000)] = 1000
    duration_s: Annotated[PositiveAmount, Field(ge=0.01, le=1000)] = 1
    precision: Literal["float32", "float64"] = "float32"
    seed: Annotated[Count, Field(le=2**31)] = 0

    @property
    def steps(self) -> int:
        return round(1000 * self.duration_s / DT_MS)


def check_case(parameters: DelayedParameters, host_bytes: int) -> None:
    with as_bad_config():
        next_steps(0, parameters.duration_s, DT_MS)
        Delays.around(parameters.delay_ms, parameters.delays, DT_MS)
    require_reference_memory(host_bytes)


def noise(parameters: DelayedParameters) -> Arrays:
    """The wiring is no input. Each arm draws the same one, since a file of it can be gigabytes."""
    return {"noise_seed": np.array([2 * parameters.seed])}


def other_noise(seed: int) -> Arrays:
    return {"noise_seed": np.array([2 * seed + 1])}


def simulator(
    simulation: type, network: Any, model: Any, parameters: DelayedParameters, states: Sequence[str]
) -> Callable[..., Arrays]:
    """Returns a function of the duration and of the simulation's other options."""

    def run(duration_s: float = parameters.duration_s, **options: Any) -> Arrays:
        running = simulation(network, model, precision=parameters.precision, **options)
        spikes = running.run(duration_s)
        events = np.stack([spikes.step, spikes.neuron], axis=1)
        return {"spikes": events, **{name: getattr(running, name) for name in states}}

    return run


def timed_call(run: Callable[..., Arrays], device: str) -> Callable[..., Arrays]:
    run(DT_MS / 1000, device=device)  # loads the kernel, and copies the wiring to a GPU
    return lambda noise_seed: run(seed=noise_seed[0], device=device, fused=True)


def reference(run: Callable[..., Arrays], noise_seed: Any, replicate: int) -> Arrays:
    """Later replicates only measure the spread between seeds, which a kernel does far sooner."""
    seed = replicate_seed(noise_seed[0], replicate)
    return run(seed=seed, device="cpu", fused=replicate > 0, threads=1)


def gate(package: str, states: Sequence[str]) -> Gate:
    return Gate(
        "trajectory",
        events={"spikes": ["step", "neuron"]},
        tolerances=lambda precision: state_tolerances(states, precision),
        statistics=Deferred(f"{package}.statistics", "statistics"),
        replicates=32,
    )


def arms(package: str, threads_per_spike: int = 0, **fused_options: str) -> dict[str, Arm]:
    run_program = Deferred("fusebench.workloads.common.brian", "prepare")
    return {
        "brian2": brian2_arm(package, run_program, profile=False),
        "brian2cuda": brian2cuda_arm(
            package,
            run_program,
            atomics=True,
            bundles=True,
            profile=False,
        ),
        "genn": genn_arm(package, threads_per_spike=threads_per_spike),
        "fused": Arm(
            "fused",
            prepare=Deferred(f"{package}.fused", "prepare_fused"),
            sources=Deferred(f"{package}.fused", "kernels"),
            options=fused_options,
            description="The library's Simulation, which draws its own noise. Its time includes "
            "setting up the state, and bringing sorted spikes and states to the host.",
        ),
    }
