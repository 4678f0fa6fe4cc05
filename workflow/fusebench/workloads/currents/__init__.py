"""Synaptic currents of a sparse spiking network: stock torch against `spikefuse.currents`."""

from fusebench.workload import Arm, Deferred, Tolerance, Workload
from fusebench.workloads.currents.parameters import Parameters, check

# Outputs are rounded once to the compute dtype; this allows twice that rounding error.
_HALF_RTOL = {"float16": 2**-10, "bfloat16": 2**-7}


def _tolerances(parameters: Parameters) -> dict[str, Tolerance]:
    if parameters.dtype not in _HALF_RTOL:
        return {}
    return dict.fromkeys(
        ["currents", "spike_gradient"], Tolerance(rtol=_HALF_RTOL[parameters.dtype])
    )


WORKLOAD = Workload(
    description=(
        "Synaptic currents of a sparse spiking network, with the spike and weight gradients "
        "where the case includes the backward pass. Every arm reorders its weights once, before "
        "timing, as a training step does once for all its time steps."
    ),
    parameters=Parameters,
    file_parameters=["network"],
    check=check,
    tolerances=_tolerances,
    fixture=Deferred(f"{__name__}.fixture", "make_fixture"),
    reference=Deferred(f"{__name__}.reference", "compute_reference"),
    fields=["currents", "spike_gradient", "weight_gradient"],
    arms={
        "gather": Arm(
            "baseline",
            "Event-driven gather and scatter in torch. The dense spike gradient is one sparse "
            "product over distinct (target, type) pairs.",
            Deferred(f"{__name__}.stock", "prepare_gather"),
        ),
        "sparse": Arm(
            "baseline",
            "torch.sparse throughout (cuSPARSE on a GPU), over distinct (target, type) pairs.",
            Deferred(f"{__name__}.stock", "prepare_sparse"),
        ),
        "per_receptor": Arm(
            "baseline",
            "As gather, but the spike gradient is one sparse product per receptor, as in the "
            "unfused model that defines this workload.",
            Deferred(f"{__name__}.stock", "prepare_per_receptor"),
        ),
        "fused": Arm(
            "fused",
            "spikefuse.currents with fused=True and a Shadow of the weights.",
            Deferred(f"{__name__}.fused", "prepare_fused"),
            kernels=Deferred(f"{__name__}.fused", "kernels"),
        ),
    },
)
