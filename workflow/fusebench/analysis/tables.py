"""Gather samples and checks into the archive's tables, and derive the summary."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import pandas as pd

from fusebench.analysis.floors import floor
from fusebench.analysis.single_runs import judged
from fusebench.analysis.summary import summarise
from fusebench.archive.schema import (
    CALLS,
    CHECKS,
    KERNELS,
    PROFILES,
    SAMPLES,
    SCREENS,
    Row,
    Tables,
    conform,
)
from fusebench.gate.records import CaseCriteria, Check, Criteria
from fusebench.measure.records import Measurement, Sample
from fusebench.measure.worker.messages import Failure, Timed
from fusebench.planning.plan import Plan
from fusebench.planning.specs import Origin
from fusebench.planning.workload_plan import WorkloadPlan


def make_tables(
    plan: Plan,
    measurements: Sequence[Measurement],
    criteria: Mapping[str, Criteria],
    found: Sequence[Check],
) -> Tables:
    def table(part: str, columns: dict[str, str]) -> pd.DataFrame:
        rows = [
            _row(x, plan.workloads[each.workload], each, criteria[each.workload][x.case])
            for each in measurements
            for x in getattr(each, part)
        ]
        return sample_table(rows, columns)

    samples, checks = table("samples", SAMPLES), conform(pd.DataFrame(map(vars, found)), CHECKS)
    return Tables(
        samples=samples[samples.status != "skipped"].reset_index(drop=True),
        checks=checks,
        summary=_in_config_order(summarise(samples, checks), plan),
        screens=judged(table("screens", SCREENS), checks),
        profiles=judged(table("profiles", PROFILES), checks),
        **_profiled([x for each in measurements for x in each.samples]),
    )


def _profiled(samples: Sequence[Sample]) -> dict[str, pd.DataFrame]:
    calls, kernels = [], []
    for sample in samples:
        if call := sample.profiled:
            key, seen = {"measurement_id": sample.measurement_id}, call.activity
            calls.append(key | vars(call) | (vars(seen) if seen else {}))
            kernels += [key | vars(kernel) for kernel in (seen.kernels if seen else ())]
    return {
        "calls": conform(pd.DataFrame(calls), CALLS),
        "kernels": conform(pd.DataFrame(kernels), KERNELS),
    }


def sample_table(rows: list[Row], columns: dict[str, str] = SAMPLES) -> pd.DataFrame:
    times = pd.to_datetime([row["measured_at"] for row in rows], unit="s", utc=True)
    return conform(pd.DataFrame(rows).assign(measured_at=times), columns)


def _in_config_order(summary: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """The rounds meet the cases in another order if these have different arms or winners."""
    places = [(name, case) for name, planned in plan.workloads.items() for case in planned.cases]
    place = [places.index(pair) for pair in zip(summary.workload, summary.case, strict=True)]
    return summary.iloc[sorted(range(len(place)), key=place.__getitem__)].reset_index(drop=True)


def _row(
    sample: Sample, workload: WorkloadPlan, measurement: Measurement, criteria: CaseCriteria
) -> Row:
    """It may hold more than a table has columns for."""
    case, arm, result = workload.cases[sample.case], workload.arms[sample.arm], sample.result
    device = measurement.machine.device
    warm_l2 = isinstance(result, Failure) or result.l2 != "flushed"
    floor_seconds, ceiling = floor(criteria.needs, measurement.ceilings, warm_l2) or (None, None)
    return {
        **vars(sample),
        "workload": measurement.workload,
        "label": case.label,
        "sweep": case.sweep,
        "parameters": json.dumps(case.parameters),
        "clock": case.clock(device),
        "margin": case.options.margin,
        "sequential": workload.options.rounds == "auto",
        "required_speedup": case.options.require_speedup,
        **{key: getattr(arm, key) for key in ("use", "role", "gate_kind", "copy_of", "screen")},
        # Only numbered, since an origin may hold secrets. 0 is the working tree.
        "origin": [Origin(), *(other.origin for other in workload.arms.values())].index(arm.origin),
        "swept": json.dumps(arm.swept),
        "winner": sample.arm in measurement.winners[sample.case],
        "device": device.name,
        "gpu_uuid": device.uuid,
        "simulated_seconds": measurement.fixtures[sample.case].simulated_seconds or None,
        "synaptic_events": measurement.fixtures[sample.case].synaptic_events or None,
        "redraw_shows": criteria.redraw_shows,
        "floor_seconds": floor_seconds,
        "ceiling": ceiling,
        **(_timed(result) if isinstance(result, Timed) else _failed(result, arm.role)),
    }


def _timed(timed: Timed) -> Row:
    """What the process read back replaces what was asked of it."""
    return {
        **vars(timed),
        **vars(timed.confinement),
        **(asdict(timed.gpu) if timed.gpu else {}),
        "status": "ok",
        "checked_calls": timed.conduct.repeats.calls if timed.conduct.repeats else None,
        "thread_pools": json.dumps(timed.confinement.thread_pools),
        "phases": json.dumps(timed.phases),
        "joules": timed.energy.joules,
        "no_energy": timed.energy.missing,
        "figures": json.dumps(timed.figures) if timed.figures else None,
    }


def _failed(failure: Failure, role: str) -> Row:
    # Only a peer may lack its package. An arm that declines a case has searched for none.
    may_skip = role == "peer" or (role == "baseline" and not failure.searched)
    status = "skipped" if may_skip and failure.searched is not None else failure.status
    return {"status": status, "error": failure.error, "thread_pools": "{}", "phases": "{}"}
