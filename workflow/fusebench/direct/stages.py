"""Take one workload through all the stages, in this process and its workers."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fusebench.analysis.stopping import undecided_cases
from fusebench.analysis.tables import make_tables
from fusebench.api.workload import Workload
from fusebench.archive.schema import Tables
from fusebench.errors import InputError, describe
from fusebench.gate.checks import check_samples
from fusebench.gate.criteria import settle_criteria
from fusebench.gate.records import Criteria, Gated
from fusebench.gate.reference import compute_reference, draw_unseen
from fusebench.gate.review import review, summed_up
from fusebench.measure.build import build_kernels, build_program
from fusebench.measure.caches import BY_CONTENT, KeptCaches
from fusebench.measure.fixture import draw_fixture
from fusebench.measure.forks import ForkServers
from fusebench.measure.launcher import Workspace
from fusebench.measure.records import Measurement, Review, Sample
from fusebench.measure.rounds import run_rounds, start_first_workers
from fusebench.measure.sampler import Prepared
from fusebench.measure.worker.memory import cupy_pool, torch_cuda
from fusebench.planning.plan import Plan
from spikefuse.runtime import cache_folder


@dataclass(frozen=True)
class Measured:
    """All that an archive is made of."""

    plan: Plan
    measurement: Measurement
    criteria: Criteria
    tables: Tables


def run_stages(plan: Plan, workload: Workload, folder: Path, forks: ForkServers) -> Measured:
    """The plan has one workload and one device. The arrays go to `folder`."""
    ((name, planned),), (device,) = plan.workloads.items(), plan.devices.values()
    caches = KeptCaches(cache_folder().absolute() / "compilers", BY_CONTENT)
    workspace = Workspace(folder / "revisions", caches=caches, forks=forks)
    spec = planned.rounds_spec(device)
    start_first_workers(spec, replace(workspace, idle_gpu_processes=1))  # this one may be there
    fixtures = {
        key: draw_fixture(planned.fixture_spec(key), workload, folder / "inputs" / key)
        for key in planned.cases
    }
    references = {
        key: compute_reference(planned.reference_spec(key), workload, x, folder / "right" / key)
        for key, x in fixtures.items()
    }
    gate_inputs = {}
    for key, case in planned.cases.items():
        drawn = draw_unseen(planned.reference_spec(key), workload, fixtures[key], folder / key)
        gate_inputs[key] = references[key].gate_inputs(case.parameters, drawn)
    criteria = dict(settle_criteria(planned.criteria_spec(), fixtures, references))
    outputs = folder / "outputs"
    reviewed: dict[str, Gated] = {}

    def review_first_round(samples: Sequence[Sample]) -> Review:
        for key in planned.cases:
            case = planned.gate_spec(key), criteria[key], fixtures[key], references[key]
            reviewed[key] = review(*case, samples, outputs, workload)
        return summed_up(samples, list(reviewed.values()))

    if device.type == "cuda":
        workspace = replace(workspace, idle_gpu_processes=_make_room())
    prepared = Prepared(
        build=build_kernels(planned.build_spec(device), workspace),
        fixtures=fixtures,
        programs=[
            build_program(x, fixtures[x.target.case], folder / f"program-{place}", workspace)
            for place, x in enumerate(planned.program_specs(device))
        ],
        needs=[x.needs for x in references.values()],
        gate_inputs=gate_inputs,
        review=review_first_round,
        undecided=functools.partial(undecided_cases, spec),
    )
    measured = run_rounds(spec, prepared, outputs, workspace)
    if not reviewed:  # there was only one round
        review_first_round(measured.samples)
    checks = [check for first in reviewed.values() for check in first.checks]
    checked = {x.measurement_id for x in checks}
    for key, first in reviewed.items():
        criteria[key] = first.criteria
        if any(x.case == key and x.measurement_id not in checked for x in measured.samples):
            given = planned.gate_spec(key), first.criteria, fixtures[key], references[key]
            checks += check_samples(*given, measured.samples, outputs, workload, checked).checks
    tables = make_tables(plan, [measured], {name: criteria}, checks)
    return Measured(plan, measured, criteria, tables)


def _make_room() -> int:
    """Give back the GPU memory that the reference took. Returns 1 if this process is on a GPU."""
    if cuda := torch_cuda():
        try:
            cuda.synchronize()
        except RuntimeError as error:
            raise InputError(
                f"the baseline failed on the GPU, perhaps on the gate's other values "
                f"({describe(error)}); start Python again, and give the inputs a `domain` or list "
                "them in `constant`"
            ) from error
        cuda.empty_cache()
    if in_pool := (pool := cupy_pool()) and pool.total_bytes():
        pool.free_all_blocks()
    return int(bool(cuda or in_pool))
