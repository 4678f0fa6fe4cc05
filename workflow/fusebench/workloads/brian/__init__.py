"""Brian2 scripts as workloads: a user's own, and the eight families of Brian2CUDA's suite."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from fusebench import Gate, Workload
from fusebench.errors import located, require_known
from fusebench.workloads.brian import reference
from fusebench.workloads.brian.arms import arms
from fusebench.workloads.brian.constants import constant_kinds
from fusebench.workloads.brian.job import NOISES, Job
from fusebench.workloads.brian.parameters import ScriptParameters, parameters_with

FAMILIES = {
    file.stem.replace("_", "-"): file
    for file in sorted(Path(__file__).resolve().with_name("scripts").glob("*.py"))
}


def script_workload(script: Path) -> Workload:
    parameters = parameters_with(constant_kinds(script))
    return _workload(lambda _: script, parameters, f"The Brian2 script {script.name}.")


def _workload(
    script_of: Callable[[Any], Path], model: type[ScriptParameters], description: str
) -> Workload:
    def job_of(parameters: Any, runs: int | None = None) -> Job:
        chosen = parameters.constants(), parameters.precision, parameters.seed
        return Job(script_of(parameters), *chosen, runs=runs)

    def check(parameters: Any) -> None:
        script = script_of(parameters)
        with located(script.name):
            for name in parameters.constants():
                require_known(name, constant_kinds(script), "constant")

    return Workload(
        description=f"{description} The reference is Brian2's runtime.",
        parameters=model,
        check=check,
        fixture=lambda parameters: reference.survey(job_of(parameters)),
        redraw=lambda: {},
        reference=lambda parameters, runs, randomness: reference.reference(
            job_of(parameters, runs), NOISES[randomness], parameters.replicates
        ),
        gate=Gate(
            "statistical",
            statistics=reference.statistics,
            limits=reference.limits,
            perturbation=0.5,
        ),
        simulated_seconds=lambda simulated_s: simulated_s,
        arms=arms(job_of),
    )


WORKLOAD = _workload(
    lambda parameters: FAMILIES[parameters.family],
    parameters_with(
        {name: kind for x in FAMILIES.values() for name, kind in constant_kinds(x).items()},
        family=(Literal[tuple(FAMILIES)], "cuba"),
    ),
    "The families of Brian2CUDA's benchmark suite as ordinary Brian2 scripts, with monitors added.",
)
