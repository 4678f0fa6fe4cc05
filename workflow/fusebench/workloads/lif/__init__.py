"""Poisson encoder, LIF neurons and rate over many steps, against `spikefuse.spiking.lif_run`."""

from typing import Any

from fusebench import Arm, Deferred, Gate, Tolerance, Workload
from fusebench.workloads.lif.parameters import Parameters, check

_LIBRARY, _STOCK = f"{__name__}.library", f"{__name__}.stock"
_MOST_UNROLLED_STEPS = 128


def _statistics(spikes: Any, voltage: Any, rate: Any) -> dict[str, float]:
    return {
        "spikes": spikes.mean(),
        "voltage": voltage.mean(dtype="float64"),
        "rate": rate.mean(dtype="float64"),
        "rate_spread": rate.std(dtype="float64"),
    }


def _replicates(parameters: Parameters) -> int:
    return 8 if parameters.steps * parameters.neurons > 1e7 else 16


def _unless_encoded(parameters: Parameters) -> str | None:
    return "it only encodes probabilities" if parameters.input == "currents" else None


def _unless_exact_currents(parameters: Parameters) -> str | None:
    if parameters.input != "currents" or parameters.decay not in (0.5, 1):
        return "it gives the same spikes only for currents, with a decay of 0.5 or 1"
    return None


def _if_long(parameters: Parameters) -> str | None:
    too_long = parameters.steps > _MOST_UNROLLED_STEPS
    return f"it unrolls at most {_MOST_UNROLLED_STEPS} steps" if too_long else None


def _unless_forward(parameters: Parameters) -> str | None:
    return "it has no gradient" if parameters.backward else None


def _unless_spikingjelly_agrees(parameters: Parameters) -> str | None:
    if parameters.input != "currents" or parameters.refractory_steps or parameters.decay != 0.5:
        return "it computes the same only for currents, with decay 0.5 and no refractory steps"
    return None


WORKLOAD = Workload(
    description=(
        "Leaky integrate-and-fire neurons over many steps, from rest. Probabilities are encoded "
        "as Poisson spikes, and give boolean spikes, a moving rate and the last state. Currents "
        "give float32 spikes, the last voltage and, with the backward pass, a surrogate gradient."
    ),
    parameters=Parameters,
    check=check,
    gate=Gate(
        "trajectory",
        tolerances={"voltage": Tolerance(1e-6, 1e-6)},
        statistics=_statistics,
        replicates=_replicates,
    ),
    fixture=Deferred(f"{__name__}.reference", "make_fixture"),
    reference=Deferred(f"{__name__}.reference", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    arms={
        "eager": Arm(
            "baseline",
            prepare=Deferred(_STOCK, "prepare_eager"),
            data="torch",
            skip=_unless_encoded,
            own_noise=True,
            description="Stock torch with torch.rand; on a GPU, as one CUDA graph.",
        ),
        "compiled": Arm(
            "baseline",
            prepare=Deferred(_STOCK, "prepare_compiled"),
            data="torch",
            skip=lambda parameters: _unless_encoded(parameters) or _if_long(parameters),
            own_noise=True,
            description="The same, with all steps unrolled under one torch.compile.",
        ),
        "eager_currents": Arm(
            "baseline",
            prepare=Deferred(_STOCK, "prepare_eager_currents"),
            data="torch",
            skip=_unless_exact_currents,
            description="Stock torch and autograd.",
        ),
        "compiled_currents": Arm(
            "baseline",
            prepare=Deferred(_STOCK, "prepare_compiled_currents"),
            data="torch",
            skip=lambda parameters: _unless_exact_currents(parameters) or _if_long(parameters),
            description="The same, with all steps unrolled under one torch.compile.",
        ),
        "steps": Arm(
            "baseline",
            prepare=Deferred(_LIBRARY, "prepare_steps"),
            data="torch",
            sources=Deferred(_LIBRARY, "step_kernels"),
            skip=_unless_forward,
            description="spikefuse.spiking with one launch for each operation and step, one more "
            "for the gain, and a copy that stacks the spikes; on a GPU, as one CUDA graph.",
        ),
        "spikingjelly": Arm(
            "peer",
            prepare=Deferred(f"{__name__}.peer", "prepare_spikingjelly"),
            data="torch",
            skip=_unless_spikingjelly_agrees,
            description="SpikingJelly's multi-step LIFNode, on the backend that it chooses.",
        ),
        "fused": Arm(
            "fused",
            prepare=Deferred(_LIBRARY, "prepare_fused"),
            data="torch",
            sources=Deferred(_LIBRARY, "fused_kernels"),
            description="spikefuse.spiking.lif_run.",
        ),
    },
)
