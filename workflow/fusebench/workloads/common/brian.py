"""Brian2 and Brian2CUDA as peers: a network is built once for each case, then run as a program."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fusebench import InputError, SelfTimed
from fusebench.api.workload import Function

_MANIFEST = "result-files.json"
_JOINED_COPIES = Path(__file__).with_name("joined_copies.h")
_PARTITIONS = "FUSEBENCH_PARTITIONS"
_FIXED_PARTITIONS = re.compile(r"^ *num_parallel_blocks = .*;$", re.MULTILINE)
_SMALL_COPY = re.compile(
    r"\bcudaMemcpy(?=\((d_this_bundle|d_ptr_unique_delays|h_ptr_d_ptr_synapse_ids_by_pre)\b)"
)


def use_host(cpus: int, openmp: bool) -> None:
    import brian2 as b2

    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.devices.cpp_standalone.openmp_threads = cpus if openmp else 0


def use_gpu(atomics: bool = True, bundles: bool = True) -> None:
    """The program takes its number of partitions when it starts."""
    import brian2 as b2
    import brian2cuda  # noqa: F401 (it registers the device)

    from spikefuse.runtime import find_gpu

    b2.set_device("cuda_standalone", build_on_run=False)
    settings = b2.prefs.devices.cuda_standalone
    settings.parallel_blocks = 1
    settings.use_atomics, settings.push_synapse_bundles = atomics, bundles
    # Its own search asks nvidia-smi, which also lists GPUs that this process cannot see.
    settings.cuda_backend.detect_gpus, settings.cuda_backend.gpu_id = False, 0
    settings.cuda_backend.compute_capability = find_gpu(0).capability / 10
    # CUDA 13's headers need C++17.
    settings.cuda_backend.extra_compile_args_nvcc += ["-std=c++17"]
    host = b2.prefs.codegen.cpp
    host.extra_compile_args_gcc = [x for x in host.extra_compile_args_gcc if "-std=" not in x]


def builders(compile_case: Callable[[Any, Path, bool], None]) -> tuple[Function, Function]:
    """An arm's `build` for each device, from a function of parameters, folder and `profile`."""

    def for_host(parameters: Any, built: Path, cpus: int, openmp: bool, profile: bool) -> None:
        use_host(cpus, openmp)
        compile_case(parameters, built, profile)

    def for_gpu(parameters: Any, built: Path, atomics: bool, bundles: bool, profile: bool) -> None:
        use_gpu(atomics, bundles)
        compile_case(parameters, built, profile)

    return for_host, for_gpu


def begin(precision: str, dt_ms: float, seed: int) -> None:
    """After the choice of a device, and before the first group."""
    import brian2 as b2

    b2.prefs.core.default_float_dtype = np.dtype(precision).type
    b2.defaultclock.dt = dt_ms * b2.ms
    b2.seed(seed)


def synapses(
    source: Any, target: Any, sources: Any, targets: Any, delay_steps: Any, **definition: str
) -> Any:
    """Equal delays are declared as one, which lets Brian2 take its faster path."""
    import brian2 as b2

    dt, equal = b2.defaultclock.dt, len(np.unique(delay_steps)) == 1
    delay = {"pre": int(delay_steps[0]) * dt} if equal else None
    made = b2.Synapses(source, target, delay=delay, **definition)
    made.connect(i=sources, j=targets)
    if not equal:
        made.pre.delay = delay_steps.astype(float) * dt
    return made


def compile_run(
    objects: Sequence[Any],
    names: Mapping[str, Any],
    duration_s: float,
    built: Path,
    states: Mapping[str, Any] | None = None,
    profile: bool = False,
) -> None:
    """The first object's spikes are recorded, and the last values of the variables in `states`."""
    import brian2 as b2

    monitor = b2.SpikeMonitor(objects[0])
    b2.Network(*objects, monitor).run(duration_s * b2.second, namespace=names, profile=profile)
    compile_program(built)
    variables = {**(states or {}), **{name: monitor.variables[name] for name in ("t", "i")}}
    files = {
        name: [b2.device.get_array_filename(x), np.dtype(x.dtype).name]
        for name, x in variables.items()
    }
    manifest = {"files": files, "dt_s": float(b2.defaultclock.dt_), "profile": profile}
    (built / _MANIFEST).write_text(json.dumps(manifest))


def compile_program(built: Path) -> None:
    """Of all that the standalone device has been told so far."""
    import brian2 as b2

    device = b2.get_device()
    b2.prefs.devices.cpp_standalone.extra_make_args_unix = [f"-j{len(os.sched_getaffinity(0))}"]
    device.build(directory=str(built), compile=False, run=False)
    for set_up in built.glob("code_objects/before_run_*_push_spikes.cu"):
        set_up.write_text(with_joined_copies(set_up.read_text()))
    for objects in built.glob("objects.cu"):
        objects.write_text(with_partitions_at_start(objects.read_text()))
    device.compile_source(str(built), "unix", debug=False, clean=False)


def with_partitions_at_start(objects_code: str) -> str:
    """Their number is a variable that one line sets, so one build can serve for every number."""
    chosen = f"""\\g<0>
    if (const char* given = getenv("{_PARTITIONS}"))
        num_parallel_blocks = atoi(given) ? atoi(given) : props.multiProcessorCount;"""
    code, count = _FIXED_PARTITIONS.subn(chosen, objects_code)
    if count != 1:
        raise RuntimeError("this version of Brian2CUDA sets its partitions in an unknown way")
    return f"#include <cstdlib>\n{code}"


def with_joined_copies(set_up_code: str) -> str:
    """Brian2CUDA uploads each bundle of synapses alone: millions of copies, with many partitions.

    With equal delays, it does so for each pair of a neuron and a partition. Joining them changes
    only the time of that set-up, and neither the uploaded data nor the timed loop.
    """
    return _JOINED_COPIES.read_text() + _SMALL_COPY.sub("joined_copy", set_up_code)


def prepare(built: Path, partitions: int | None = None) -> Callable[[], SelfTimed]:
    """The call's `spikes` are rows of step and neuron."""
    manifest = json.loads((built / _MANIFEST).read_bytes())

    def call() -> SelfTimed:
        with program_results(built, partitions) as results:
            files = manifest["files"].items()
            outputs = {key: np.fromfile(results / file, dtype) for key, (file, dtype) in files}
            loop_seconds = float((results / "last_run_info.txt").read_text().split()[0])
            phases = program_phases(results) if manifest["profile"] else {}
        steps = np.rint(outputs.pop("t") / manifest["dt_s"]).astype(np.int32)
        spikes = np.stack([steps, outputs.pop("i")], axis=1)
        return SelfTimed({"spikes": spikes, **outputs}, loop_seconds, phases)

    return call


@contextmanager
def program_results(built: Path, partitions: int | None) -> Iterator[Path]:
    """Runs the program, and gives the folder of its results."""
    if (partitions or 0) < 0:
        raise InputError("`partitions` is a count, or 0 for one on each multiprocessor")
    variables = {} if partitions is None else {_PARTITIONS: str(partitions)}
    with tempfile.TemporaryDirectory() as name:
        command = [str(built / "main"), "--results_dir", f"{name}/"]
        done = subprocess.run(
            command, cwd=built, env=os.environ | variables, stderr=subprocess.PIPE, text=True
        )
        if done.returncode:
            raise RuntimeError(f"it ended with status {done.returncode}: {done.stderr[-500:]}")
        yield Path(name)


def program_phases(results: Path) -> dict[str, float]:
    """Each run has code objects of its own, whose times are added."""
    phases: dict[str, float] = {}
    for name, seconds in map(str.split, (results / "profiling_info.txt").read_text().splitlines()):
        phase = re.sub(r"_codeobject(_\d+)?$", "", name)
        phases[phase] = phases.get(phase, 0) + float(seconds)
    return phases
