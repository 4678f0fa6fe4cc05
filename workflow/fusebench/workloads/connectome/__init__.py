"""The fly brain of Shiu et al.: torch, Brian2 and GeNN against `spikefuse.connectome`."""

from fusebench import Arm, Deferred, Gate, Tolerance, Workload
from fusebench.workloads.common.networks import NETWORK_FILES
from fusebench.workloads.common.simulators import (
    brian2_arm,
    brian2cuda_arm,
    genn_arm,
    state_tolerances,
)
from fusebench.workloads.connectome.parameters import DT_S, LOOP_STEPS, Parameters, check

_RUN_PROGRAM = Deferred(f"{__name__}.brian", "prepare")


def _beyond_torch(parameters: Parameters) -> str:
    return "" if parameters.gives_spikes else "it has neither screens nor a closed loop"


def _beyond_brian(parameters: Parameters) -> str:
    return _beyond_torch(parameters) or ("it runs one trial only" if parameters.trials > 1 else "")


def _events(parameters: Parameters) -> dict[str, list[str]]:
    return {"spikes": ["trial", "step", "neuron"]} if parameters.gives_spikes else {}


def _simulated_seconds(parameters: Parameters) -> float | None:
    if parameters.call == "closed-loop":
        return LOOP_STEPS * DT_S
    return None if parameters.is_screen else parameters.duration_s * parameters.trials


def _tolerances(parameters: Parameters) -> dict[str, Tolerance]:
    if parameters.is_screen:
        return {"spread": Tolerance(1e-9, atol=1e-9)}
    states = {"run": ["v", "g"], "closed-loop": ["v"]}.get(parameters.call, [])
    return state_tolerances(states, parameters.precision)


WORKLOAD = Workload(
    description=(
        "The leaky integrate-and-fire model of Shiu et al. (2024), from rest. A call covers all "
        "trials with every spike, or a whole screen with its rates, or 1 ms of a closed loop. "
        "Every arm sorts its edges once, before timing."
    ),
    parameters=Parameters,
    file_parameters=NETWORK_FILES,
    check=check,
    gate=Gate(
        "trajectory",
        events=_events,
        tolerances=_tolerances,
        statistics=Deferred(f"{__name__}.reference", "statistics"),
        replicates=32,
    ),
    constant=["sources", "targets", "counts", "driven"],
    fixture=Deferred(f"{__name__}.fixture", "make_fixture"),
    redraw=Deferred(f"{__name__}.fixture", "redraw"),
    reference=Deferred(f"{__name__}.reference", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    simulated_seconds=_simulated_seconds,
    arms={
        "eager": Arm(
            "baseline",
            prepare=Deferred(f"{__name__}.stock", "prepare_eager"),
            data="torch",
            skip=_beyond_torch,
            description="Eager torch, in place, with one event-driven scatter for each delay "
            "window. It is given its Poisson draws for free.",
        ),
        "graph": Arm(
            "baseline",
            prepare=Deferred(f"{__name__}.stock", "prepare_graph"),
            data="torch",
            skip=_beyond_torch,
            device="cuda",
            description="Torch with the steps of a delay window in one CUDA graph, and an "
            "event-driven scatter between replays. It is given its Poisson draws for free.",
        ),
        "compiled": Arm(
            "baseline",
            prepare=Deferred(f"{__name__}.captured", "prepare_compiled"),
            data="torch",
            skip=_beyond_torch,
            device="cuda",
            description="Whole runs as a CUDA graph that never waits for the host. torch.compile "
            "fuses a delay window's steps, and their event-driven scatter, whose lists have a "
            "length that the first call finds. It is given its Poisson draws for free.",
        ),
        "brian2": brian2_arm(__name__, _RUN_PROGRAM, skip=_beyond_brian),
        "brian2cuda": brian2cuda_arm(__name__, _RUN_PROGRAM, skip=_beyond_brian),
        "genn": genn_arm(__name__, skip=_beyond_torch),
        "fused": Arm(
            "fused",
            prepare=Deferred(f"{__name__}.fused", "prepare_fused"),
            description="spikefuse.connectome, which draws its own kicks. Its time includes "
            "setting up the trials, any search for the neurons that may fire, the proof that the "
            "others do not, and bringing the results to the host.",
            sources=Deferred(f"{__name__}.fused", "kernels"),
        ),
    },
)
