"""Compile a comparison's kernels into the cache, and list how each was built."""

import sys
import time
from typing import Any

from fusebench.jobs import Job, write_json
from fusebench.workload import load_workload
from spikefuse.runtime import CompileError, Source, build_cpu, build_cuda


def run(job: Job) -> None:
    workload = load_workload(job.spec["workload"])
    sources = dict.fromkeys(
        source
        for case in job.spec["cases"]
        for arm in case["arms"]
        for source in workload.arms[arm].kernels(
            workload.parameters(**case["parameters"]), job.spec["device_type"]
        )
    )
    write_json(
        job.outputs["kernels"], [_build(source, job.spec["capability"]) for source in sources]
    )


def _build(source: Source, capability: int) -> dict[str, Any]:
    """A failure costs only the arms that need the kernel: they meet it again, and report it."""
    record = {"source": source.name, "sha256": source.digest()}
    start = time.perf_counter()
    try:
        binary = build_cuda(source, capability) if source.is_cuda else build_cpu(source)
    except CompileError as error:
        print(error, file=sys.stderr)
        return {**record, "compiler": "failed to compile", "flags": source.define_flags()}
    seconds = time.perf_counter() - start
    return {**record, "compiler": binary.compiler, "flags": binary.flags, "seconds": seconds}
