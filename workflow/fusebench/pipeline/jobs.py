"""The job of each rule: read the records, call one stage, and write what it returns.

The last three import their stages themselves, so that the others do not wait for pandas.
"""

import faulthandler
import functools
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from fusebench.analysis.stopping import undecided_cases
from fusebench.api.stored import compress
from fusebench.errors import BAD_INPUT, InputError
from fusebench.gate.criteria import settle_criteria
from fusebench.gate.records import CaseCriteria, Criteria, Draws, Gated, Reference
from fusebench.gate.reference import compute_reference, draw_unseen
from fusebench.measure.build import build_kernels, build_program
from fusebench.measure.fixture import draw_fixture
from fusebench.measure.loaded_code import KERNEL_FILES
from fusebench.measure.records import Build, Fixture, Measurement, Program
from fusebench.measure.rounds import run_rounds
from fusebench.measure.sampler import Prepared, generated_folders
from fusebench.pipeline import gating, lifecycle
from fusebench.pipeline.dependencies import sources_near
from fusebench.pipeline.job_client import Request
from fusebench.pipeline.job_files import FORKS, Job, to_json
from fusebench.planning import specs

# The ids of all samples that a report has held. Users move and delete the reports themselves.
_ARCHIVED = Path("results/archived-samples.txt")
_OF_USERS_CODE = ("fixture", "reference", "draws")  # which has no time limit in these jobs


def run_job(request: Request) -> None:
    """Run the function below that has the rule's name. Standard error goes to the rule's log."""
    inputs = {name: [Path(x).absolute() for x in paths] for name, paths in request.inputs.items()}
    outputs = {name: Path(path).absolute() for name, path in request.outputs.items()}
    job = Job(json.loads(request.params), inputs, outputs)
    with Path(request.log).open("w") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    faulthandler.enable()
    if request.rule in _OF_USERS_CODE:
        lifecycle.show_signs_of_life(request.rule, Path(request.log).absolute())
    try:
        with lifecycle.job_lock(timing=request.rule == "rounds"):
            globals()[request.rule](job)
    except InputError as error:
        traceback.print_exc()
        lifecycle.stop_run(BAD_INPUT, str(error))


def fixture(job: Job) -> None:
    spec = job.param("spec", specs.FixtureSpec)
    with job.workload(spec.workload) as workload:
        job.write("fixture", draw_fixture(spec, workload, job.outputs["arrays"]))


def reference(job: Job) -> None:
    spec, inputs = job.param("spec", specs.ReferenceSpec), job.read("fixture", Fixture)
    with job.workload(spec.workload) as workload:
        found = compute_reference(spec, workload, inputs, job.outputs["arrays"])
    for file in found.folder.glob("*/*.npy"):
        compress(file)
    job.write("reference", found)


def draws(job: Job) -> None:
    spec, inputs = job.param("spec", specs.ReferenceSpec), job.read("fixture", Fixture)
    with job.workload(spec.workload) as workload:
        found = draw_unseen(spec, workload, inputs, job.outputs["arrays"])
    job.write("draws", found)


def criteria(job: Job) -> None:
    spec = job.param("spec", specs.CriteriaSpec)
    records = job.by_name("fixtures", Fixture), job.by_name("references", Reference)
    job.write("criteria", settle_criteria(spec, *records))


def build(job: Job) -> None:
    spec = job.param("spec", specs.BuildSpec)
    with job.workspace(spec.worker.workload) as workspace:
        job.write("build", build_kernels(spec, workspace))


def program(job: Job) -> None:
    spec, inputs = job.param("spec", specs.ProgramSpec), job.read("fixture", Fixture)
    with job.workspace(spec.worker.workload) as workspace:
        job.write("program", build_program(spec, inputs, job.outputs["built"], workspace))


def rounds(job: Job) -> None:
    spec, folder = job.param("spec", specs.RoundsSpec), job.outputs["outputs"]
    right, drawn = job.by_name("references", Reference), job.by_name("draws", Draws)
    prepared = Prepared(
        build=job.read("build", Build),
        fixtures=job.by_name("fixtures", Fixture),
        programs=job.read_each("programs", Program),
        needs=[case.needs for case in job.read("criteria", dict[str, CaseCriteria]).values()],
        gate_inputs={
            k: right[k].gate_inputs(x.parameters, drawn[k]) for k, x in spec.cases.items()
        },
        passing=functools.partial(gating.passing_screens, job),
        review=functools.partial(gating.review_first_round, job),
        undecided=functools.partial(undecided_cases, spec),
    )
    generated = generated_folders([folder, lifecycle.CACHES.resolve()], prepared.programs)
    with job.workspace(spec.worker.workload, generated) as workspace:
        if file := spec.worker.workload.file:  # a compiler that an arm starts reads these unseen
            workspace.on_loaded(sources_near(Path(file), KERNEL_FILES))
        job.write("measurement", run_rounds(spec, prepared, folder, workspace, FORKS))
    job.outputs["params"].write_text(to_json(job.params))


def gate(job: Job) -> None:
    spec, measured = job.param("spec", specs.GateSpec), job.read("measurement", Measurement)
    job.write("checks", gating.check_measurement(job, spec, measured))


def tables(job: Job) -> None:
    from fusebench.analysis.tables import make_tables

    checks = [check for gated in job.read_each("gated", Gated) for check in gated.checks]
    for name, table in vars(make_tables(*_run_records(job), checks)).items():
        table.to_parquet(job.outputs[name])


def archive(job: Job) -> None:
    import pandas as pd

    from fusebench.archive.schema import TABLES, Tables
    from fusebench.report.history import write_history
    from fusebench.report.publishing import publish

    made = Tables(**{name: pd.read_parquet(*job.inputs[name]) for name in TABLES})
    plan, measured, demanded = _run_records(job)
    earlier = set(_ARCHIVED.read_text().split()) if _ARCHIVED.exists() else set()
    folder = publish(plan, measured, demanded, made, lifecycle.REPORTS, earlier)
    with _ARCHIVED.open("a") as ids:
        print(
            *{x.measurement_id for each in measured for x in each.every_sample()} - earlier,
            file=ids,
        )
    job.outputs["run"].write_text(folder.name)
    lifecycle.end_remeasuring()
    write_history(lifecycle.REPORTS)


def outcome(job: Job) -> None:
    from fusebench.archive.integrity import read_whole_run
    from fusebench.report.terminal import exit_status, failures, outcome_text

    folder = lifecycle.REPORTS.absolute() / job.inputs["run"][0].read_text()
    run = read_whole_run(folder)
    print(f"{outcome_text(run)}\nReport: {folder / 'index.html'}", flush=True)
    if status := exit_status(run):
        lifecycle.stop_run(status, "\n".join(failures(run)))
    job.outputs["passed"].touch()


def _run_records(job: Job) -> tuple[Any, list[Measurement], dict[str, Criteria]]:
    from fusebench.planning.plan import Plan  # with the config's models, which take long to build

    demanded: dict[str, dict[str, CaseCriteria]] = {}
    for gated in job.read_each("gated", Gated):
        demanded.setdefault(gated.workload, {})[gated.case] = gated.criteria
    return job.param("plan", Plan), job.read_each("measurements", Measurement), {**demanded}
