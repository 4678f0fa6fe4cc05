"""Local search for SAT: one CPU core, a launch for each flip and python-sat against the GPU."""

from fusebench import Arm, Deferred, Gate, Workload
from fusebench.workloads.sat.parameters import Parameters, check

_LIBRARY = f"{__name__}.library"


def _unless_flips(goal: str) -> str | None:
    return None if goal == "flips" else "it only makes a fixed number of flips"


def _unless_model(goal: str) -> str | None:
    return None if goal == "model" else "it makes no flips"


WORKLOAD = Workload(
    description=(
        "Local search on a formula in conjunctive normal form. For the goal `flips`, each walker "
        "makes that many from a random start, and starts anew after a model; every arm must take "
        "the same flips. For the goal `model`, a call ends at the first one, each call has another "
        "seed, and the gate evaluates the clauses, so it could not tell a cached model."
    ),
    parameters=Parameters,
    file_parameters=["formula"],
    check=check,
    gate=Gate("trajectory"),
    constant=["literals", "starts"],
    fixture=Deferred(f"{__name__}.reference", "make_fixture"),
    redraw=Deferred(f"{__name__}.reference", "redraw"),
    reference=Deferred(f"{__name__}.reference", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    size_parameter="walkers",
    arms={
        "one_core": Arm(
            "baseline",
            prepare=Deferred(_LIBRARY, "prepare_one_core"),
            description="spikefuse.sat's C++ walker on one thread of the host. For a model it "
            "runs a single walker.",
        ),
        "per_flip": Arm(
            "baseline",
            prepare=Deferred(_LIBRARY, "prepare_per_flip"),
            sources=Deferred(_LIBRARY, "kernels"),
            skip=_unless_flips,
            description="The fused arm's kernel, launched once for each flip.",
        ),
        "python_sat": Arm(
            "peer",
            prepare=Deferred(f"{__name__}.peer", "prepare_python_sat"),
            options={"solver": "glucose4"},
            skip=_unless_model,
            description="A complete solver of python-sat, on one thread of the host.",
        ),
        "fused": Arm(
            "fused",
            prepare=Deferred(_LIBRARY, "prepare_fused"),
            sources=Deferred(_LIBRARY, "kernels"),
            description="spikefuse.sat: all flips in one launch, or on the CPU, on all threads.",
        ),
    },
)
