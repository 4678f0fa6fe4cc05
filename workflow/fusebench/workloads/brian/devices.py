"""What differs between Brian's devices, inside a script's process."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusebench.errors import InputError
from fusebench.workloads.brian import randomness
from fusebench.workloads.brian.job import Job, Outcome
from fusebench.workloads.brian.recordings import Source
from fusebench.workloads.common.brian import use_gpu, use_host

MANIFEST = "recordings.json"
LOOP_TIMES = "loop_seconds.txt"
# The program's own file keeps only the time of its last run.
_NOTE_LOOP_TIME = (
    f'std::ofstream(brian::results_dir + "{LOOP_TIMES}", std::ios::app) '
    "<< Network::_last_run_time << std::endl;"
)
_CUDA = "devices.cuda_standalone"
# An arm's options and its CPUs decide these, whatever the script sets.
_OURS = {
    *("devices.cpp_standalone.openmp_threads", "devices.spikefuse.device"),
    *("devices.spikefuse.threads", f"{_CUDA}.use_atomics", f"{_CUDA}.push_synapse_bundles"),
    *(f"{_CUDA}.cuda_backend.{x}" for x in ("detect_gpus", "gpu_id", "compute_capability")),
}


def choose(job: Job) -> None:
    import brian2 as b2

    if job.target == "brian2":
        use_host(**job.options)
    elif job.target == "brian2cuda":
        use_gpu(**job.options)
    elif job.target == "fused":
        importlib.import_module("spikefuse.brian")
        b2.set_device("spikefuse")
        b2.prefs["devices.spikefuse.device"] = job.options["device"]
    if job.precision:
        b2.prefs.core.default_float_dtype = np.dtype(job.precision).type
    _keep_choice(job, {*_OURS, *(["core.default_float_dtype"] if job.precision else [])})


def _keep_choice(job: Job, fixed: set[str]) -> None:
    import brian2 as b2

    device, preferences = b2.get_device(), type(b2.prefs)
    plain_set = preferences.__setitem__

    def set_preference(self: Any, name: str, value: Any) -> None:
        if name not in fixed or name not in self.prefs:  # a device may still register its own
            plain_set(self, name, value)

    def ignore(*arguments: Any, **options: Any) -> None:
        if options.get("run_args"):
            raise InputError("`run_args`, which only a standalone device has")

    def start_again() -> None:
        if job.built and any(kind == "run_network" for kind, _ in device.main_queue):
            raise NotImplementedError("`device.reinit` starts a second program")

    preferences.__setitem__ = set_preference
    vars(importlib.import_module("brian2.devices.device"))["_do_set_device"] = ignore
    device.build = device.run = device.activate = device.delete = device.insert_code = ignore
    device.reinit = start_again


def allow_build() -> None:
    import brian2 as b2

    del b2.get_device().build


def before_run(job: Job, objects: Sequence[Any]) -> None:
    import brian2 as b2

    if job.built and any(isinstance(x, b2.NetworkOperation) for x in objects):
        raise NotImplementedError("a standalone program cannot call a `network_operation`")
    if job.nudge:
        randomness.nudge(objects, job.nudge)


def after_run(job: Job, network: Any, outcome: Outcome) -> None:
    import brian2 as b2

    device = b2.get_device()
    if job.built:
        type(device).insert_code(device, "main", _NOTE_LOOP_TIME)
        return
    # Brian2CUDA's time leaves out its copy to the host too.
    transfer_seconds = getattr(device, "transfer_seconds", 0.0)
    outcome.loop_seconds += float(device._last_run_time) - transfer_seconds
    for name, seconds in network.profiling_info if job.profile else ():
        outcome.phases[name] = outcome.phases.get(name, 0) + float(seconds)
    if job.runs and not job.profile:  # the script may print the profile that it asked for
        network._profiling_info = [("not profiled", device._last_run_time * b2.second)]


def manifest(sources: Sequence[Source], profile: bool) -> dict[str, Any]:
    """The sources, each array as its file and dtype."""
    import brian2 as b2

    def file_of(variable: Any) -> list[str]:
        return [b2.get_device().get_array_filename(variable), np.dtype(variable.dtype).name]

    files = [x._replace(arrays={k: file_of(y) for k, y in x.arrays.items()}) for x in sources]
    return {"sources": files, "profile": profile}
