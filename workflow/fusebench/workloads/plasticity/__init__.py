"""Pair-based STDP on a dense matrix: stock torch against `spikefuse.spiking.stdp_step`."""

from fusebench import Arm, Deferred, Gate, Tolerance, Workload
from fusebench.workloads.plasticity.parameters import HIGHEST, Parameters, check

_ARMS = f"{__name__}.arms"


def _tolerances(steps: int, activity: float) -> dict[str, Tolerance]:
    """Each change of a weight rounds it once more."""
    return {"weights": Tolerance(1e-5, 2e-6 * max(1, steps * activity / 8))}


WORKLOAD = Workload(
    description=(
        "Steps of spike-timing-dependent plasticity on a dense matrix, which is updated in place, "
        "and on its two traces. Each step has its own spikes. On a GPU a call is one CUDA graph, "
        "except in the arm `events`."
    ),
    parameters=Parameters,
    check=check,
    gate=Gate(tolerances=_tolerances),
    in_place=["weights"],
    domain={"weights": (0, HIGHEST)},
    fixture=Deferred(f"{__name__}.reference", "make_fixture"),
    reference=Deferred(f"{__name__}.reference", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    size_parameter="pre",
    arms={
        "eager": Arm(
            "baseline",
            prepare=Deferred(_ARMS, "prepare_eager"),
            data="torch",
            description="Two rank-1 updates and a clamp in stock torch.",
        ),
        "compiled": Arm(
            "baseline",
            prepare=Deferred(_ARMS, "prepare_compiled"),
            data="torch",
            description="One step of that under torch.compile, as between the steps of a network.",
        ),
        "events": Arm(
            "baseline",
            prepare=Deferred(_ARMS, "prepare_events"),
            data="torch",
            description="Stock torch on only the rows and columns that spiked. On a GPU it waits "
            "for their number in every step.",
        ),
        "compiled_events": Arm(
            "baseline",
            prepare=Deferred(_ARMS, "prepare_compiled_events"),
            data="torch",
            description="The same under torch.compile, with padded lists that need no wait.",
        ),
        "fused": Arm(
            "fused",
            prepare=Deferred(_ARMS, "prepare_fused"),
            data="torch",
            sources=Deferred(_ARMS, "kernels"),
            description="spikefuse.spiking.stdp_step.",
        ),
    },
)
