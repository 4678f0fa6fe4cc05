"""The columns of an archive's tables; docs/fusebench/archive.md says what they mean."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

FORMAT_VERSION = 4
CASE_KEYS = ["workload", "case", "device", "gpu_uuid"]  # tell one case on one device from the rest
CLOCKS = {"wall": "seconds", "device": "device_seconds"}  # the column of a sample's time
Row = dict[str, Any]  # of a table, by the names of the columns below


@dataclass(frozen=True)
class Tables:
    samples: pd.DataFrame
    checks: pd.DataFrame
    summary: pd.DataFrame
    screens: pd.DataFrame
    profiles: pd.DataFrame
    calls: pd.DataFrame
    kernels: pd.DataFrame


def _typed(**names_by_type: str) -> dict[str, str]:
    return {name: kind for kind, names in names_by_type.items() for name in names.split()}


_CASE_AND_ARM = _typed(
    string="workload case label sweep parameters arm role copy_of device gpu_uuid"
)
SAMPLES = _CASE_AND_ARM | _typed(
    string="status error use code_digest gate_kind clock l2 ceiling thread_pools throttle_reasons "
    "measurement_id no_energy figures",
    int64="round position warmups calls pid origin",
    float64="seconds device_seconds build_seconds setup_seconds first_call_seconds "
    "process_seconds floor_seconds simulated_seconds margin required_speedup joules "
    "synaptic_events",
    Int64="peak_bytes memory_limit_bytes visible_gpus sm_clock_mhz memory_clock_mhz "
    "other_processes checked_calls",
    boolean="huge_pages_disabled mps",
    bool="probed redraw_shows compiled cached sequential self_timed reused",
    object="cpus",
)
SAMPLES["measured_at"] = "datetime64[ns, UTC]"
CHECKS = _typed(string="measurement_id field check problem finding", float64="rtol atol worst")
SUMMARY = _CASE_AND_ARM | _typed(
    string="gate_kind gate failed_check problem warning clock l2 baseline verdict requirement "
    "ceiling code_digest findings no_energy",
    int64="rounds",
    float64="median_seconds median_wall_seconds median_device_seconds speedup speedup_low "
    "speedup_high required_speedup compile_seconds setup_seconds process_seconds ceiling_share "
    "real_time_factor joules joules_per_event",
    Int64="peak_bytes break_even_calls break_even_calls_compiled checked_calls",
    bool="noisy reused",
)
# Apart from the samples, so that nobody's statistics of the rounds can include them.
_SINGLE_RUN = SAMPLES | _typed(string="gate failed_check problem warning")
SCREENS = _SINGLE_RUN | _typed(string="screen swept", bool="winner")
PROFILES = _SINGLE_RUN | _typed(string="phases")
SINGLE_RUNS = {"screens": SCREENS, "profiles": PROFILES}  # since format 3
# What the profiler saw in one call after a sample, whose id they carry.
CALLS = _typed(
    string="measurement_id missing waits_in",
    Int64="input_bytes output_bytes events operators passes launches kernel_runs copies "
    "allocations allocated_bytes waits",
    float64="nominal_bandwidth profiled_seconds busy_seconds copy_seconds",
)
KERNELS = _typed(
    string="measurement_id kernel",
    Int64="runs registers shared_bytes local_bytes",
    float64="seconds occupancy blocks_per_sm",
)
PROFILED = {"calls": CALLS, "kernels": KERNELS}  # since format 4
TABLES = {"samples": SAMPLES, "checks": CHECKS, "summary": SUMMARY, **SINGLE_RUNS, **PROFILED}
_EMPTY = {
    **dict.fromkeys(["check", "failed_check", "problem", "warning", "requirement"], ""),
    **dict.fromkeys(["finding", "findings"], ""),
    **dict.fromkeys(["probed", "redraw_shows", "compiled", "self_timed", "reused", "noisy"], False),
    **dict.fromkeys(["cached", "sequential"], False),
    "origin": 0,
}


def conform(table: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """Exactly these columns, with these types. What a row lacks is null, or else empty."""
    conformed = {}
    for name, kind in columns.items():
        column = table[name] if name in table else pd.Series(None, table.index, object)
        if column.dtype != kind or (name in _EMPTY and column.hasnans):
            values = column.to_numpy(object, copy=True)
            values[column.isna().to_numpy()] = _EMPTY.get(name)
            column = pd.Series(values, table.index, object).astype(kind)
        conformed[name] = column
    return pd.DataFrame(conformed)
