"""From the config to each job's spec.

A spec holds all that a job depends on besides its input files: its slice of the config, hashes
of its code, and the hardware and libraries. Snakemake runs a job again when its spec changes.
"""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fusebench.cases import Case, expand_cases
from fusebench.config import validate_config
from fusebench.digests import KERNEL_SUFFIXES, code_digests, file_digest
from fusebench.hardware import cpu_model, select_devices
from fusebench.isolation import choose_cpus
from fusebench.settings import located, require_known
from fusebench.software import versions
from fusebench.workload import Tolerance, load_workload

Spec = dict[str, Any]
BASE_VARIABLE = "FUSEBENCH_BASE"  # where relative file names start, if not in the working folder


class Plan:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = validate_config(config)
        self._options = options = self._config.options
        devices, self.cpu_reason = select_devices(options.device, options.gpus)
        self._devices = {device.key: device for device in devices}
        self._device_type = devices[0].type
        self._versions = versions(self._device_type)
        self._workloads = {name: load_workload(name) for name in options.workloads}
        self._cases: dict[str, dict[str, Case]] = {}
        self.skipped: list[str] = []
        base = Path(os.environ.get(BASE_VARIABLE, ".")).absolute()
        for name, workload in self._workloads.items():
            section = self._config.sections[name]
            cases = expand_cases(name, workload, section, options, self._device_type, base)
            self._cases[name] = {case.key: case for case in cases if not case.skip_reason}
            self.skipped += [f"{name}/{c.label}: {c.skip_reason}" for c in cases if c.skip_reason]
            self._check_tolerance_fields(name)

    def comparisons(self) -> list[dict[str, str]]:
        return [{"workload": name, "device": key} for name in self._cases for key in self._devices]

    def cases(self, workload: str) -> list[str]:
        return list(self._cases[workload])

    def build(self, workload: str, device: str) -> Spec:
        arms = self._workloads[workload].arms
        modules = [arms[arm].kernels.__module__ for arm in self._arms(workload)]
        return {
            "workload": workload,
            "device_type": self._device_type,
            "capability": self._devices[device].capability,
            "cases": [
                {"parameters": case.parameters.model_dump(), "arms": list(case.arm_warmups)}
                for case in self._cases[workload].values()
            ],
            "cpu": cpu_model(),
            "versions": self._versions,
            "code": self._code_and_kernels("fusebench.stages.build", *modules),
        }

    def fixture(self, workload: str, case: str) -> Spec:
        files = self._cases[workload][case].files
        return {
            **self._host_stage("fixture", workload, case),
            "files": {key: str(path) for key, path in files.items()},
            "file_digests": {key: file_digest(path) for key, path in files.items()},
        }

    def reference(self, workload: str, case: str) -> Spec:
        return self._host_stage("reference", workload, case)

    def rounds(self, workload: str, device: str) -> Spec:
        prepares = {
            arm: self._workloads[workload].arms[arm].prepare for arm in self._arms(workload)
        }
        modules = [prepare.__module__ for prepare in prepares.values()]
        protocol = {"rounds", "process_per_sample", "timeout_seconds", "memory_limit_gib"}
        return {
            "workload": workload,
            "device": asdict(self._devices[device]),
            **self._options.model_dump(include=protocol),
            "threads": len(choose_cpus(self._options.threads)),
            "arms": {arm: f"{f.__module__}.{f.__name__}" for arm, f in prepares.items()},
            "cases": [
                {
                    "case": key,
                    "parameters": case.parameters.model_dump(),
                    "arm_warmups": case.arm_warmups,
                    "calls": case.calls,
                }
                for key, case in self._cases[workload].items()
            ],
            "cpu": cpu_model(),
            "versions": self._versions,
            "code": self._code_and_kernels("fusebench.stages.rounds", "fusebench.worker", *modules),
        }

    def gate(self, workload: str, device: str, case: str) -> Spec:
        section = self._config.sections[workload]
        own = self._workloads[workload].tolerances(self._cases[workload][case].parameters)
        default = {"rtol": self._options.rtol, "atol": self._options.atol} | _set_values(section)
        fields = {
            field: default
            | _set_values(own.get(field))
            | _set_values(section.tolerances.get(field))
            for field in sorted({*own, *section.tolerances})
        }
        return {
            "workload": workload,
            "case": case,
            "tolerance": default,
            "field_tolerances": fields,
            "code": code_digests(["fusebench.stages.gate"]),
        }

    def tables(self) -> Spec:
        return {
            "labels": {
                name: {key: {"label": c.label, "sweep": c.sweep} for key, c in cases.items()}
                for name, cases in self._cases.items()
            },
            "roles": {
                name: {arm: workload.arms[arm].role for arm in self._arms(name)}
                for name, workload in self._workloads.items()
            },
            "margin": self._options.margin,
            "code": code_digests(["fusebench.stages.tables"]),
        }

    def archive(self) -> Spec:
        return {
            "config": self._config.resolved(),
            "cpu_reason": self.cpu_reason,
            "skipped": self.skipped,
            "workloads": {
                name: {
                    "description": workload.description,
                    "notes": {key: c.note for key, c in self._cases[name].items() if c.note},
                    "arms": {arm: workload.arms[arm].description for arm in self._arms(name)},
                }
                for name, workload in self._workloads.items()
            },
            "code": code_digests(["fusebench.stages.archive"], (".jinja", ".css")),
        }

    def _arms(self, workload: str) -> list[str]:
        cases = self._cases[workload].values()
        return list(dict.fromkeys(arm for case in cases for arm in case.arm_warmups))

    def _host_stage(self, stage: str, workload: str, case: str) -> Spec:
        function = getattr(self._workloads[workload], stage)
        return {
            "workload": workload,
            "parameters": self._cases[workload][case].parameters.model_dump(),
            "function": f"{function.__module__}.{function.__name__}",
            "versions": {name: self._versions.get(name) for name in ("numpy", "scipy")},
            "code": code_digests([f"fusebench.stages.{stage}", function.__module__]),
        }

    def _code_and_kernels(self, *modules: str) -> dict[str, str]:
        return code_digests(modules, KERNEL_SUFFIXES[self._device_type])

    def _check_tolerance_fields(self, workload: str) -> None:
        with located(f"{workload}.tolerances"):
            for field in self._config.sections[workload].tolerances:
                require_known(field, self._workloads[workload].fields, "field")


def _set_values(tolerance: Tolerance | None) -> dict[str, float]:
    return tolerance.model_dump(include={"rtol", "atol"}, exclude_none=True) if tolerance else {}
