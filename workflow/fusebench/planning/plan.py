"""What a config runs: its devices and its workloads."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusebench.api.workload import Workload
from fusebench.errors import InputError, located, require_known
from fusebench.planning.config import Options, validate_config
from fusebench.planning.config_file import unused_builtin_sections
from fusebench.planning.devices import cluster_devices, select_devices
from fusebench.planning.disclosure import WITHHELD_MARK
from fusebench.planning.specs import Device
from fusebench.planning.workload_file import plan_workload
from fusebench.planning.workload_plan import WorkloadPlan
from fusebench.planning.yaml_text import dump_yaml


@dataclass(frozen=True)
class Plan:
    config: Mapping[str, Any]  # resolved, as the archive keeps it
    config_text: str  # the same as YAML, which unlike JSON tells 12.10 from "12.10"
    folder: Path  # in which the workloads' code runs
    devices: Mapping[str, Device]
    cpu_reason: str  # why no GPU is used, if none is
    workloads: Mapping[str, WorkloadPlan]
    skipped: Sequence[str]

    @property
    def device_type(self) -> str:
        return next(iter(self.devices.values())).type

    @property
    def imports_torch(self) -> bool:
        return all(workload.imports_torch for workload in self.workloads.values())


def make_plan(
    given: Mapping[str, Any],
    bases: Sequence[Path] = (),
    on_cluster: bool = False,
    loaded: Workload | None = None,
) -> Plan:
    """File names start in one of `bases`. The first is where a workload's code runs.

    A config with one workload may come with that workload `loaded`.
    """
    config, bases = validate_config(given), list(bases) or [Path.cwd()]
    choose = cluster_devices if on_cluster else select_devices
    devices, cpu_reason = choose(config.options.device, config.options.gpus)
    workloads = {}
    for name, (section, options) in config.sections.items():
        _require_filled_in(section.model_dump(), name)
        if not on_cluster:
            threads = min(options.threads, len(os.sched_getaffinity(0)))
            options = options.model_copy(update={"threads": threads})
        workloads[name] = plan_workload(name, section, options, devices[0].type, bases, loaded)
    _require_known_slices(config.options, workloads)
    skipped = [line for workload in workloads.values() for line in workload.skipped]
    if unused := [*config.unselected, *unused_builtin_sections(given)]:
        them = "it" if len(unused) == 1 else "them"
        skipped.append(f"{', '.join(unused)}: `workloads` does not list {them}")
    by_key = {device.key: device for device in devices}
    resolved = config.resolved()
    return Plan(resolved, dump_yaml(resolved), bases[0], by_key, cpu_reason, workloads, skipped)


def _require_filled_in(value: object, where: str) -> None:
    """An archive's config would otherwise run with a placeholder for a value."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key not in ("label", "note"):
                _require_filled_in(item, f"{where}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _require_filled_in(item, f"{where}[{index}]")
    elif isinstance(value, str) and WITHHELD_MARK in value:
        raise InputError(f"{where}: archives withhold this value; fill it in")


def _require_known_slices(shared: Options, workloads: Mapping[str, WorkloadPlan]) -> None:
    """The global slice may name a parameter that only some of the workloads have."""
    anywhere = {key for workload in workloads.values() for key in workload.parameters}
    for name, workload in workloads.items():
        for key in workload.sliced:
            is_shared = key in shared.slice
            with located("slice" if is_shared else f"{name}: slice"):
                require_known(key, anywhere if is_shared else workload.parameters, "parameter")
