"""Take one workload through all the stages, in this process and its workers."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fusebench.analysis.stopping import undecided_cases
from fusebench.analysis.tables import make_tables
from fusebench.api.workload import Workload
from fusebench.archive.schema import Tables
from fusebench.errors import InputError, describe
from fusebench.gate.checks import check_samples
from fusebench.gate.criteria import settle_criteria
from fusebench.gate.records import Check, Criteria, Gated
from fusebench.gate.reference import compute_reference
from fusebench.gate.review import failed_arms, review
from fusebench.measure.build import build_kernels, build_program
from fusebench.measure.caches import BY_CONTENT, KeptCaches
from fusebench.measure.fixture import draw_fixture
from fusebench.measure.forks import ForkServers
from fusebench.measure.launcher import Workspace
from fusebench.measure.records import Measurement, Sample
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
    criteria = dict(settle_criteria(planned.criteria_spec(), fixtures, references))
    outputs = folder / "outputs"
    checks: list[Check] = []

    def gate(stage: Callable[..., Gated], samples: Sequence[Sample]) -> None:
        for key in planned.cases:
            case = planned.gate_spec(key), criteria[key], fixtures[key], references[key]
            found = stage(*case, samples, outputs, workload)
            criteria[key] = found.criteria
            checks.extend(found.checks)

    def review_first_round(samples: Sequence[Sample]) -> list[tuple[str, str]]:
        gate(review, samples)
        return failed_arms(samples, checks)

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
        gate_inputs={k: references[k].gate_inputs(x.parameters) for k, x in planned.cases.items()},
        review=review_first_round,
        undecided=functools.partial(undecided_cases, spec),
    )
    measured = run_rounds(spec, prepared, outputs, workspace)
    if checks:
        checked = {x.measurement_id for x in checks}
        gate(functools.partial(check_samples, checked=checked), measured.samples)
    else:  # there was only one round
        gate(review, measured.samples)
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
