"""A small training run: stock torch, SpikingJelly and snnTorch against `spiking.LifLayer`."""

from fusebench import Arm, Deferred, Gate, Tolerance, Workload
from fusebench.workloads.layer.parameters import Parameters, check

_LIBRARY, _STOCK = f"{__name__}.library", f"{__name__}.stock"
_MOST_UNROLLED_STEPS = 64


def _if_long(parameters: Parameters) -> str | None:
    too_long = parameters.steps > _MOST_UNROLLED_STEPS
    return f"it unrolls at most {_MOST_UNROLLED_STEPS} steps" if too_long else None


WORKLOAD = Workload(
    description=(
        "A training run of two layers of leaky integrate-and-fire neurons, which learn to tell "
        "patterns of Poisson spikes apart. Adam updates the weights and each layer's decay. The "
        "arms differ only in their neurons. The first update's spike counts and gradients are "
        "compared closely. Rounding then moves single spikes, so the later losses may differ by 2%."
    ),
    parameters=Parameters,
    check=check,
    gate=Gate(
        "trajectory",
        tolerances={
            "losses": Tolerance(0.02, 0.002),
            "spike_counts": Tolerance(0, 0),
            "weight_gradients": Tolerance(1e-4, 1e-4),
            "decay_gradients": Tolerance(1e-4, 1e-6),
        },
    ),
    fixture=Deferred(f"{__name__}.reference", "make_fixture"),
    reference=Deferred(f"{__name__}.reference", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    size_parameter="hidden",
    arms={
        "eager": Arm(
            "baseline",
            prepare=Deferred(_STOCK, "prepare_eager"),
            data="torch",
            description="A loop over the steps in stock torch, with an autograd function for the "
            "spike.",
        ),
        "compiled": Arm(
            "baseline",
            prepare=Deferred(_STOCK, "prepare_compiled"),
            data="torch",
            skip=_if_long,
            description="The same, with a layer's steps unrolled under one torch.compile.",
        ),
        "spikingjelly": Arm(
            "peer",
            prepare=Deferred(f"{__name__}.spikingjelly", "prepare"),
            data="torch",
            description="SpikingJelly's ParametricLIFNode, multi-step unless it is recurrent.",
        ),
        "snntorch": Arm(
            "peer",
            prepare=Deferred(f"{__name__}.snntorch", "prepare"),
            data="torch",
            description="A loop over snnTorch's Leaky.",
        ),
        "fused": Arm(
            "fused",
            prepare=Deferred(_LIBRARY, "prepare_fused"),
            data="torch",
            options={"compile": False},
            sources=Deferred(_LIBRARY, "kernels"),
            description="spikefuse.spiking.LifLayer, or a loop over its `step` if it is recurrent. "
            "With `compile` that is under torch.compile.",
        ),
    },
)
