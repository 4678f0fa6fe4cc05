"""Each job's parameters, on a change of which Snakemake runs the job again.

They hold the spec of the job's stage, and all else that its result depends on besides its input
files: hashes of its code and of the user's files, the hardware, and the versions of libraries.
"""

import functools
import os
from dataclasses import replace

from fusebench.measure.machine import cpu_model, versions
from fusebench.paths import INCLUDE_VARIABLES
from fusebench.pipeline.dependencies import generation
from fusebench.planning.digests import data_digest, file_digest, harness_digests
from fusebench.planning.plan import Plan
from fusebench.planning.specs import ProgramSpec

Params = dict[str, object]


class JobParams:
    """A method for each rule, which takes that rule's wildcards."""

    def __init__(self, plan: Plan, on_cluster: bool) -> None:
        self._plan, self._on_cluster = plan, on_cluster
        self._workloads, self._devices = plan.workloads, plan.devices
        self._file_digest = functools.cache(file_digest)

    def fixture(self, workload: str, case: str) -> Params:
        spec = self._workloads[workload].fixture_spec(case)
        files = list(map(self._file_digest, [*spec.files.values(), *spec.referred_files]))
        return {"spec": spec, "files": files, **self._on_host("fixture", workload, case)}

    def reference(self, workload: str, case: str) -> Params:
        return self._of_gate("reference", workload, case)

    def draws(self, workload: str, case: str) -> Params:
        return self._of_gate("draws", workload, case)

    def criteria(self, workload: str) -> Params:
        return {"spec": self._workloads[workload].criteria_spec(), "code": _code("gate")}

    def build(self, workload: str, device: str) -> Params:
        spec = self._workloads[workload].build_spec(self._devices[device])
        return {"spec": spec, **self._on_device("build", workload, device)}

    def programs(self, workload: str, device: str) -> dict[tuple[str, str], ProgramSpec]:
        """By case and arm. The arm is hashed, since its name may hold any character."""
        specs = self._workloads[workload].program_specs(self._devices[device])
        return {(x.target.case, data_digest(x.target.arm)[:8]): x for x in specs}

    def program(self, workload: str, device: str, case: str, arm: str) -> Params:
        spec = self.programs(workload, device)[case, arm]
        return {"spec": spec, **self._on_device("program", workload, f"{device}-{case}-{arm}")}

    def rounds(self, workload: str, device: str) -> Params:
        planned = self._workloads[workload]
        spec = planned.rounds_spec(self._devices[device])
        # Another tolerance may give a screen another winner, so it must measure again.
        screened = planned.has_screen and self.criteria(workload)
        return {
            "spec": spec,
            "gates": [replace(planned.gate_spec(key), strict=False) for key in spec.cases],
            "screen_criteria": screened,
            **self._on_device("rounds", workload, device),
        }

    def gate(self, workload: str, device: str, case: str) -> Params:
        spec, read = self._workloads[workload].gate_spec(case), f"{device}-{case}"
        return {
            "spec": spec,
            "code": _code("gate"),
            "generation": generation("gate", workload, read),
        }

    def tables(self) -> Params:
        return {"plan": self._plan, "code": _code("analysis")}

    def archive(self) -> Params:
        return {"plan": self._plan, "code": _code("report")}

    @functools.cached_property
    def _versions(self) -> dict[str, str]:
        """A cluster's nodes may have another compiler than the machine that plans."""
        found = versions(self._plan.device_type)
        return found | {"compiler": ""} if self._on_cluster else found

    def _of_gate(self, rule: str, workload: str, case: str) -> Params:
        spec = self._workloads[workload].reference_spec(case)
        return {"spec": spec, **self._on_host(rule, workload, case), "code": _code("gate")}

    def _on_host(self, rule: str, workload: str, case: str) -> Params:
        return {
            "code": _code("measure"),
            "versions": {name: self._versions.get(name) for name in ("numpy", "scipy")},
            "includes": list(map(os.environ.get, INCLUDE_VARIABLES)),
            "generation": generation(rule, workload, case),
        }

    def _on_device(self, rule: str, workload: str, name: str) -> Params:
        return {
            "code": _code("measure"),
            "cpu": None if self._on_cluster else cpu_model(),
            "versions": self._versions,
            "includes": list(map(os.environ.get, INCLUDE_VARIABLES)),
            "generation": generation(rule, workload, name),
        }


@functools.cache
def _code(layer: str) -> str:
    return data_digest(harness_digests(layer, "pipeline"))
