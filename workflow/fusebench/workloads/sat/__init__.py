"""Local search for SAT, against the host's cores and python-sat's solvers."""

from fusebench import Arm, Deferred, Gate, Workload
from fusebench.workloads.sat.parameters import Parameters, check

_LIBRARY = f"{__name__}.library"


def _unless_flips(goal: str) -> str | None:
    return None if goal == "flips" else "it only makes a fixed number of flips"


def _unless_model(goal: str) -> str | None:
    return None if goal == "model" else "it only searches for a model"


WORKLOAD = Workload(
    description=(
        "Local search on formulas in conjunctive normal form. For the goal `model`, a call finds "
        "a model of each of several formulas, from lists of clauses and with a seed for each. The "
        "gate evaluates the clauses, so it could not tell a cached model. For the goal `flips`, "
        "each walker makes that many from a random start, and starts anew after a model; every "
        "arm must take the same flips."
    ),
    parameters=Parameters,
    file_parameters=["formula"],
    check=check,
    gate=Gate("trajectory", checks={"assignments": Deferred(f"{__name__}.checks", "are_right")}),
    constant=["literals", "starts"],
    fixture=Deferred(f"{__name__}.formulas", "make_fixture"),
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
        "all_cores": Arm(
            "baseline",
            prepare=Deferred(_LIBRARY, "prepare_all_cores"),
            description="The same on all the threads of the timed process. On the CPU it is the "
            "fused arm itself.",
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
            options={"solver": "minisat22"},
            skip=_unless_model,
            description="A complete solver of python-sat, on one thread of the host.",
        ),
        "fused": Arm(
            "fused",
            prepare=Deferred(_LIBRARY, "prepare_fused"),
            sources=Deferred(_LIBRARY, "kernels"),
            description="spikefuse.sat: for a model, `solve` with its defaults, which leaves the "
            "first 0.3 s to the CPU. For flips, one launch, or all threads on the CPU.",
        ),
        "warm_gpu": Arm(
            "fused",
            prepare=Deferred(_LIBRARY, "prepare_warm_gpu"),
            sources=Deferred(_LIBRARY, "kernels"),
            device="cuda",
            options={"head_start_seconds": 0.002},
            skip=_unless_model,
            description="`solve` with a short head start for the CPU, as suits a process that "
            "has already started its GPU.",
        ),
    },
)
