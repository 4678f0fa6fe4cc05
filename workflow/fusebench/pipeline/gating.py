"""Run the gate from a job's files: after the rounds, and on their screens and first round."""

import json
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from fusebench.errors import InputError
from fusebench.gate.checks import check_samples, needs_workload
from fusebench.gate.records import CaseCriteria, Gated, Reference
from fusebench.gate.review import review, summed_up
from fusebench.measure.isolation import end_with_parent
from fusebench.measure.records import Fixture, Measurement, Review, Sample
from fusebench.paths import own_packages_environment
from fusebench.pipeline.job_files import Job, to_json
from fusebench.planning.digests import data_digest
from fusebench.planning.specs import GateSpec

T = TypeVar("T")
DROPPED = "dropped"  # among the rounds' outputs, if the tolerances have cost an arm its rounds


def check_measurement(job: Job, spec: GateSpec, measured: Measurement) -> Gated:
    with _case(job, spec) as (criteria, fixture, reference, workload):
        earlier = Gated(spec.workload.name, spec.case, criteria, [])
        # The workload's own checks may have been edited since.
        if not workload and (file := _review_file(measured.folder, spec, criteria)).exists():
            earlier = TypeAdapter(Gated).validate_python(json.loads(file.read_bytes()))
        checked = {check.measurement_id for check in earlier.checks}
        given = fixture, reference, measured.every_sample(), measured.folder, workload, checked
        found = check_samples(spec, earlier.criteria, *given)
    return replace(found, checks=[*earlier.checks, *found.checks])


def review_first_round(job: Job, samples: Sequence[Sample]) -> Review:
    if (found := _apart(_review, job, samples)).failed:
        (job.outputs["outputs"] / DROPPED).touch()
    return found


def passing_screens(job: Job, samples: Sequence[Sample]) -> list[str]:
    return _apart(_passing, job, samples)


def _review(job: Job, samples: Sequence[Sample]) -> Review:
    cases, outputs = [], job.outputs["outputs"]
    for spec in job.param("gates", list[GateSpec]):
        with _case(job, spec) as (criteria, fixture, reference, workload):
            found = review(spec, criteria, fixture, reference, samples, outputs, workload)
        _review_file(outputs, spec, criteria).write_text(to_json(found))
        cases.append(found)
    return summed_up(samples, cases)


def _passing(job: Job, samples: Sequence[Sample]) -> list[str]:
    passed, screened = list[str](), {sample.case for sample in samples}
    for spec in (x for x in job.param("gates", list[GateSpec]) if x.case in screened):
        # No baseline has run yet. If no variant passes without one, they settle the tolerances.
        for gate in (spec, replace(spec, stock=list(spec.kinds))):
            with _case(job, spec) as (criteria, fixture, reference, workload):
                given = fixture, reference, samples, job.outputs["outputs"], workload
                found = check_samples(gate, criteria, *given)
            failed = {x.measurement_id for x in found.checks if x.problem}
            if sound := {x.measurement_id for x in found.checks} - failed:
                passed += sound
                break
    return passed


@contextmanager
def _case(job: Job, spec: GateSpec) -> Iterator[tuple[CaseCriteria, Fixture, Reference, Any]]:
    criteria = job.read("criteria", dict[str, CaseCriteria])[spec.case]
    fixture = job.by_name("fixtures", Fixture)[spec.case]
    reference = job.by_name("references", Reference)[spec.case]
    with job.workload(spec.workload) if needs_workload(criteria) else nullcontext() as workload:
        yield criteria, fixture, reference, workload


def _review_file(outputs: Path, spec: GateSpec, criteria: CaseCriteria) -> Path:
    return outputs / f"review-{data_digest(to_json([spec, criteria]))[:16]}.json"


def _apart(gate: Callable[[Job, Sequence[Sample]], T], job: Job, samples: Sequence[Sample]) -> T:
    """A workload's code runs in a process of its own, so as not to stay beside the timed ones."""
    job = replace(job, params={"gates": job.params["gates"]})  # which tracks nothing
    if not any(map(needs_workload, job.read("criteria", dict[str, CaseCriteria]).values())):
        return gate(job, samples)
    answer = job.outputs["outputs"] / "answer.pickle"
    subprocess.run(
        [sys.executable, "-P", "-m", __name__, answer],
        input=pickle.dumps((gate, job, samples)),
        env=own_packages_environment(),
        preexec_fn=lambda: end_with_parent(signal.SIGKILL),
        check=True,
    )
    found: T | InputError = pickle.loads(answer.read_bytes())
    if isinstance(found, InputError):
        raise found
    return found


def _answer(file: Path) -> None:
    gate, *arguments = pickle.load(sys.stdin.buffer)
    try:
        found = gate(*arguments)
    except InputError as error:
        found = error
    file.write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
