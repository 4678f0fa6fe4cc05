"""From the config to each job's spec.

A spec holds all that a job depends on besides its input files: its slice of the config, hashes
of its code, and the hardware and libraries. Snakemake runs a job again when its spec changes.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fusebench.cases import Case
from fusebench.config import validate_config
from fusebench.dependencies import generation
from fusebench.digests import code_digests, data_digest, file_digest
from fusebench.errors import located, require_known
from fusebench.hardware import cluster_devices, cpu_model, select_devices
from fusebench.isolation import choose_cpus
from fusebench.screens import GATE_PROGRAM
from fusebench.software import versions
from fusebench.survey import survey
from fusebench.variants import Origin, Variant

Spec = dict[str, Any]


class Plan:
    def __init__(
        self, config: Mapping[str, Any], bases: Sequence[Path] = (), on_cluster: bool = False
    ) -> None:
        """File names start in one of `bases`. The first is where a workload's code runs."""
        self._config = validate_config(config)
        self._bases, self._on_cluster = list(bases) or [Path.cwd()], on_cluster
        options = self._config.options
        choose = cluster_devices if on_cluster else select_devices
        devices, self.cpu_reason = choose(options.device, options.gpus)
        self._devices = {device.key: device for device in devices}
        self.device_type = devices[0].type
        self._surveys = {
            name: survey(name, section, own_options, self.device_type, self._bases)
            for name, (section, own_options) in self._config.sections.items()
        }
        self._require_known_slices()
        self.skipped = [line for found in self._surveys.values() for line in found.skipped]
        self.skipped += [
            f"{name}: `workloads` does not list it" for name in self._config.unselected
        ]
        self._file_digest = functools.cache(file_digest)

    def workloads(self) -> list[str]:
        return list(self._surveys)

    def comparisons(self) -> list[dict[str, str]]:
        return [{"workload": w, "device": key} for w in self._surveys for key in self._devices]

    def cases(self, workload: str) -> list[str]:
        return list(self._surveys[workload].cases)

    def programs(self, workload: str) -> list[dict[str, str]]:
        """A control shares its original's."""
        found = self._surveys[workload]
        return [
            {"case": key, "arm": _arm_key(name)}
            for key, case in found.cases.items()
            for name in case.arm_warmups
            if found.arms[name].has_build and not found.arms[name].copy_of
        ]

    def threads(self, workload: str) -> int:
        wanted = self._surveys[workload].options.threads
        return wanted if self._on_cluster else len(choose_cpus(wanted))

    def rounds_need_references(self, workload: str) -> bool:
        """They do if arms replay part of the reference, or if a screen must be gated first."""
        return bool(self._surveys[workload].gate["forcing"]) or self._has_screen(workload)

    def build(self, workload: str, device: str) -> Spec:
        found = self._surveys[workload]
        built = {
            name: arm for name, arm in found.arms.items() if arm.has_sources and not arm.copy_of
        }
        spec = self._on_device("build", workload, device)
        return spec | {
            # A kernel is built for an architecture, not for one card or driver.
            "device": spec["device"] | {"uuid": None, "driver": None},
            "arms": {name: spec["arms"][name] for name in built},
            "cases": [
                {
                    "case": key,
                    "parameters": case.parameters,
                    "arms": sorted({*case.arm_warmups} & {*built}),
                }
                for key, case in found.cases.items()
            ],
        }

    def program(self, workload: str, device: str, case: str, arm: str) -> Spec:
        spec = self._on_device("program", workload, device)
        ((name, own),) = (item for item in spec.pop("arms").items() if _arm_key(item[0]) == arm)
        return spec | {
            "name": name,
            "arm": {key: own[key] for key in ("use", "options", "origin")},
            "case": case,
            "parameters": self._surveys[workload].cases[case].parameters,
            "loaded": generation("program", workload, f"{device}-{case}-{arm}"),
        }

    def fixture(self, workload: str, case: str) -> Spec:
        found = self._surveys[workload].cases[case]
        return self._on_host("fixture", workload, case) | {
            "dtypes": found.dtypes,
            "file_digests": found.file_digests(self._file_digest),
        }

    def reference(self, workload: str, case: str) -> Spec:
        kinds = self._gate_kinds(workload, case).values()
        statistical = bool({"statistical", "forced"} & {*kinds})
        return self._on_host("reference", workload, case) | {"statistical": statistical}

    def criteria(self, workload: str) -> Spec:
        found = self._surveys[workload]
        return self._workload("criteria", workload) | {
            "gate": found.gate,
            "tolerances": {
                field: tolerance.model_dump(exclude_none=True)
                for field, tolerance in found.section.tolerances.items()
            },
            "cases": [
                {
                    "case": key,
                    **case.options.model_dump(include={"rtol", "atol"}),
                    **{k: getattr(case, k) for k in ("dtypes", "tolerances", "near_zero")},
                    "parameters": case.parameters,
                }
                for key, case in found.cases.items()
            ],
        }

    def rounds(self, workload: str, device: str) -> Spec:
        found = self._surveys[workload]
        return self._on_device("rounds", workload, device) | {
            **found.options.model_dump(include={"rounds", "process_per_sample", "allow_busy_gpu"}),
            "screen_gate": self._screen_gate(workload),
            "cases": [
                {
                    "case": key,
                    "parameters": case.parameters,
                    "arm_warmups": case.arm_warmups,
                    **case.options.model_dump(include={"calls", "min_sample_seconds", "l2"}),
                    "profiles": [arm for arm in case.arm_warmups if found.arms[arm].profile],
                    **self._screens(workload, device, key),
                }
                for key, case in found.cases.items()
            ],
        }

    def gate(self, workload: str, device: str, case: str) -> Spec:
        return self._workload("gate", workload) | {
            "case": case,
            "parameters": self._surveys[workload].cases[case].parameters,
            "kinds": self._gate_kinds(workload, case),
            "events": self._surveys[workload].gate["events"],
        }

    def tables(self) -> Spec:
        return {
            name: {
                "cases": {
                    key: {
                        "label": case.label,
                        "sweep": case.sweep,
                        "clock": self._clock(case),
                        "margin": case.options.margin,
                        "required_speedup": case.options.require_speedup,
                    }
                    for key, case in found.cases.items()
                },
                "arms": _arm_columns(list(found.arms.values())),
                "code": code_digests(["fusebench.stages.tables"]),
            }
            for name, found in self._surveys.items()
        }

    def archive(self) -> Spec:
        return {
            "config": self._config.resolved(),
            "folder": str(self._bases[0]),
            "cpu_reason": self.cpu_reason,
            "skipped": self.skipped,
            "workloads": {
                name: {
                    "description": found.description,
                    "size": found.size,
                    "notes": {key: case.note for key, case in found.cases.items() if case.note},
                    "arms": {arm.name: arm.description for arm in found.arms.values()},
                    "revisions": {a.name: a.revision for a in found.arms.values() if a.revision},
                }
                for name, found in self._surveys.items()
            },
            "code": code_digests(["fusebench.stages.archive"], (".jinja", ".css")),
        }

    @functools.cached_property
    def _versions(self) -> dict[str, str]:
        """A cluster's nodes may have another compiler than the machine that plans."""
        found = versions(self.device_type)
        return found | {"compiler": ""} if self._on_cluster else found

    def _require_known_slices(self) -> None:
        """The global slice may name a parameter that only some of the workloads have."""
        shared = self._config.options.slice
        anywhere = {key for found in self._surveys.values() for key in found.parameters}
        for name, found in self._surveys.items():
            for key in found.sliced:
                with located("slice" if key in shared else f"{name}: slice"):
                    require_known(key, anywhere if key in shared else found.parameters, "parameter")

    def _clock(self, case: Case) -> str:
        return case.options.clock if self.device_type == "cuda" else "wall"

    def _has_screen(self, workload: str) -> bool:
        return any(arm.screen for arm in self._surveys[workload].arms.values())

    def _screen_gate(self, workload: str) -> str | None:
        """Another tolerance may give a screen another winner, so it must measure again."""
        if not self._has_screen(workload):
            return None
        return data_digest([self.criteria(workload), code_digests([GATE_PROGRAM])])

    def _screens(self, workload: str, device: str, key: str) -> Spec:
        """A case's variants by screen and, only if it has any, what decides between them."""
        found = self._surveys[workload]
        screens: dict[str, list[str]] = {}
        for arm in found.cases[key].arm_warmups:
            if screen := found.arms[arm].screen:
                screens.setdefault(screen, []).append(arm)
        if not screens:
            return {"screens": screens}
        clock = self._clock(found.cases[key])
        return {"screens": screens, "clock": clock, "gate": self.gate(workload, device, key)}

    def _gate_kinds(self, workload: str, case: str) -> dict[str, str]:
        found = self._surveys[workload]
        return {arm: found.arms[arm].gate_kind for arm in found.cases[case].arm_warmups}

    def _workload(self, stage: str, workload: str, *modules: str) -> Spec:
        file = self._surveys[workload].file
        return {
            "workload": workload,
            "file": file,
            "file_digest": file and self._file_digest(Path(file)),
            "folder": str(self._bases[0]),
            "code": code_digests([f"fusebench.stages.{stage}", *modules], (".cu",)),
        }

    def _on_host(self, stage: str, workload: str, case: str) -> Spec:
        found = self._surveys[workload].cases[case]
        return self._workload(stage, workload) | {
            "parameters": found.parameters,
            "files": {key: str(path) for key, path in found.files.items()},
            "versions": {name: self._versions.get(name) for name in ("numpy", "scipy")},
            "loaded": generation(stage, workload, case),
        }

    def _on_device(self, stage: str, workload: str, device: str) -> Spec:
        found = self._surveys[workload]
        worker = ("fusebench.worker.start", "fusebench.warden")
        kept = ("use", "options", "gate_kind", "probes", "copy_of", "origin")
        return self._workload(stage, workload, *worker) | {
            "device": asdict(self._devices[device]),
            "threads": self.threads(workload),
            **found.options.model_dump(include={"timeout_seconds", "memory_limit_gib"}),
            "arms": {
                name: {key: value for key, value in asdict(arm).items() if key in kept}
                for name, arm in found.arms.items()
            },
            "cpu": None if self._on_cluster else cpu_model(),
            "versions": self._versions,
            "loaded": generation(stage, workload, device),
        }


def _arm_key(name: str) -> str:
    """For file names, since an arm's own may hold any character."""
    return data_digest(name)[:8]


def _arm_columns(arms: Sequence[Variant]) -> dict[str, Spec]:
    """An origin is only numbered, since it may hold secrets. 0 is the working tree."""
    origins = [Origin(), *(arm.origin for arm in arms)]
    kept = ("use", "role", "gate_kind", "copy_of", "screen", "swept")
    return {
        arm.name: {key: getattr(arm, key) for key in kept} | {"origin": origins.index(arm.origin)}
        for arm in arms
    }
