"""A script on Brian's C++, on Brian2CUDA and on spikefuse."""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import spikefuse
from fusebench import Arm, SelfTimed
from fusebench.workloads.brian.devices import LOOP_TIMES, MANIFEST
from fusebench.workloads.brian.job import Job, run_job
from fusebench.workloads.brian.recordings import Source, fields
from fusebench.workloads.common.brian import program_phases, program_results

Call = Callable[[], SelfTimed]
_FUSED_FOLDERS = ("brian", "engine", "engine/kernel", "runtime", "stepping")
_LOOP_ONLY = "Only its simulation loop is timed"


def arms(job_of: Callable[[Any, int], Job]) -> dict[str, Arm]:
    """`job_of` takes a case's parameters and its number of runs."""

    def build_for_host(
        parameters: Any, runs: int, built: Path, cpus: int, openmp: bool, profile: bool
    ) -> None:
        job, options = job_of(parameters, runs), {"cpus": cpus, "openmp": openmp}
        run_job(replace(job, target="brian2", options=options, profile=profile, built=built))

    def build_for_gpu(
        parameters: Any, runs: int, built: Path, atomics: bool, bundles: bool, profile: bool
    ) -> None:
        job, options = job_of(parameters, runs), {"atomics": atomics, "bundles": bundles}
        run_job(replace(job, target="brian2cuda", options=options, profile=profile, built=built))

    def prepare_fused(parameters: Any, runs: int, device: str, profile: bool) -> Call:
        job = job_of(parameters, runs)
        return _fused(replace(job, target="fused", options={"device": device}, profile=profile))

    return {
        "brian2": Arm(
            "peer",
            prepare=lambda built: _program(built, None),
            build=build_for_host,
            options={"openmp": False, "profile": False},
            description="The script on Brian2's C++ standalone device, always on the host: on one "
            f"thread or, with openmp, on all of the process's CPUs. {_LOOP_ONLY}.",
        ),
        "brian2cuda": Arm(
            "peer",
            prepare=_program,
            build=build_for_gpu,
            device="cuda",
            options={"partitions": 1, "atomics": True, "bundles": True, "profile": False},
            after_build=["partitions"],
            description=f"The script on Brian2CUDA. {_LOOP_ONLY}, without the copy of its "
            "recordings to the host. Its set-up is shorter than usual, because its many small "
            "uploads are joined.",
        ),
        "fused": Arm(
            "fused",
            prepare=prepare_fused,
            options={"profile": False},
            description=f"The script on the device spikefuse. {_LOOP_ONLY}, without a GPU's copy "
            "of its recordings to the host. Its set-up includes the start of Python and of Brian2.",
        ),
    }


def _program(built: Path, partitions: int | None) -> Call:
    manifest = json.loads((built / MANIFEST).read_bytes())
    sources = [Source(*x) for x in manifest["sources"]]

    def call() -> SelfTimed:
        with program_results(built, partitions) as results:
            outputs = fields(sources, lambda file: np.fromfile(results / file[0], file[1]))
            seconds = sum(map(float, (results / LOOP_TIMES).read_text().split()))
            return SelfTimed(
                outputs, seconds, program_phases(results) if manifest["profile"] else {}
            )

    return call


def _fused(job: Job) -> Call:
    # The harness hashes the sources that are read during set-up, as the code that was measured.
    for folder in _FUSED_FOLDERS:
        for file in filter(Path.is_file, (Path(spikefuse.__file__).parent / folder).glob("*.*")):
            file.read_bytes()
    # Inside the arm's own cache, which starts empty, so that the first round shows compile time.
    cache = os.environ.get("CUPY_CACHE_DIR")
    variables = {"SPIKEFUSE_CACHE": str(Path(cache, "spikefuse"))} if cache else {}

    def call() -> SelfTimed:
        outcome = run_job(job, variables)
        return SelfTimed(outcome.fields, outcome.loop_seconds, outcome.phases)

    return call
