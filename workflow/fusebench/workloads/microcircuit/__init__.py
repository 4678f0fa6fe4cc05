"""The cortical microcircuit: NEST and GeNN against `spikefuse.microcircuit`."""

from fusebench import Arm, Deferred, Gate, Workload
from fusebench.workloads.common.simulators import genn_arm
from fusebench.workloads.microcircuit.limits import check, limits_of
from fusebench.workloads.microcircuit.parameters import Parameters

WORKLOAD = Workload(
    description=(
        "The cortical microcircuit of Potjans and Diesmann (2014). Each arm draws its own network "
        "and simulates 0.5 s as its set-up, and each call goes on from the last."
    ),
    parameters=Parameters,
    check=check,
    fixture=lambda: {},
    gate=Gate(
        "statistical",
        statistics=Deferred(f"{__name__}.statistics", "statistics"),
        limits=limits_of,
        perturbation=0.5,  # a small network's synchrony varies that much with the seed
    ),
    needs=Deferred(f"{__name__}.needs", "needs"),
    synaptic_events=Deferred(f"{__name__}.needs", "synaptic_events"),
    simulated_seconds=lambda duration_s: duration_s,
    size_parameter="scale",
    figures=Deferred(f"{__name__}.figures", "figures"),
    arms={
        "nest": Arm(
            "peer",
            prepare=Deferred(f"{__name__}.peer", "prepare"),
            device="cpu",
            description="NEST on all of the process's CPUs, with its compact synapses and in "
            "float64. Only its simulation is timed. It counts spikes by recording them.",
        ),
        "genn": genn_arm(__name__),
        "fused": Arm(
            "fused",
            prepare=Deferred(f"{__name__}.fused", "prepare"),
            sources=Deferred(f"{__name__}.fused", "kernels"),
            description="The library's Simulation in float32. Its time includes bringing the "
            "counts, or the sorted spikes, to the host.",
        ),
    },
)
