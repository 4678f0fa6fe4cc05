"""The model in Brian2 and Brian2CUDA: built once for each case, then run as a program."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fusebench import InputError, SelfTimed
from fusebench.workload import Arrays
from fusebench.workloads.connectome.parameters import Parameters

_EQUATIONS = """
dv/dt = (rest - v + g) / tau_membrane : volt (unless refractory)
dg/dt = -g / tau_synapse : volt (unless refractory)
pause : second (constant)
"""
_MANIFEST = "spike-files.json"


def build(inputs: Arrays, parameters: Parameters, built: Path, cpus: int, openmp: bool) -> None:
    import brian2 as b2

    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.devices.cpp_standalone.openmp_threads = cpus if openmp else 0
    _build(inputs, parameters, built)


def build_for_gpu(inputs: Arrays, parameters: Parameters, built: Path, partitions: int) -> None:
    import brian2 as b2
    import brian2cuda  # noqa: F401 (it registers the device)

    from spikefuse.runtime import find_gpu

    if partitions < 0:
        raise InputError("`partitions` is a count, or 0 for one on each multiprocessor")
    b2.set_device("cuda_standalone", build_on_run=False)
    settings = b2.prefs.devices.cuda_standalone
    settings.parallel_blocks = partitions or None
    # Its own search asks nvidia-smi, which also lists GPUs that this process cannot see.
    settings.cuda_backend.detect_gpus, settings.cuda_backend.gpu_id = False, 0
    settings.cuda_backend.compute_capability = find_gpu(0).capability / 10
    # CUDA 13's headers need C++17.
    settings.cuda_backend.extra_compile_args_nvcc += ["-std=c++17"]
    host = b2.prefs.codegen.cpp
    host.extra_compile_args_gcc = [x for x in host.extra_compile_args_gcc if "-std=" not in x]
    _build(inputs, parameters, built)


def _build(inputs: Arrays, parameters: Parameters, built: Path) -> None:
    import brian2 as b2

    from spikefuse.connectome import Model

    model, driven = Model(), inputs["driven"]
    b2.prefs.core.default_float_dtype = np.dtype(parameters.precision).type
    b2.prefs.devices.cpp_standalone.extra_make_args_unix = [f"-j{len(os.sched_getaffinity(0))}"]
    b2.defaultclock.dt = model.dt_ms * b2.ms
    b2.seed(parameters.seed)
    names = {x: getattr(model, f"{x}_mv") * b2.mV for x in ("rest", "reset", "threshold", "kick")}
    names |= {x: getattr(model, f"{x}_ms") * b2.ms for x in ("tau_membrane", "tau_synapse")}

    brain = b2.NeuronGroup(
        inputs["neuron_count"],
        _EQUATIONS,
        method="linear",
        threshold="v > threshold",
        reset="v = reset; g = 0 * mV",
        refractory="pause",
    )
    pause_ms = np.full(len(brain), model.refractory_ms)
    pause_ms[driven] = 0
    brain.v, brain.pause = names["rest"], pause_ms * b2.ms
    order = np.argsort(inputs["sources"], kind="stable")  # so a spike reads adjacent synapses
    wiring = b2.Synapses(brain, brain, "w : volt", on_pre="g += w", delay=model.delay_ms * b2.ms)
    wiring.connect(i=inputs["sources"][order], j=inputs["targets"][order])
    wiring.w = inputs["counts"][order] * model.synapse_mv * b2.mV
    poisson = b2.PoissonGroup(len(driven), parameters.rate_hz * b2.Hz)
    kicks = b2.Synapses(poisson, brain, on_pre="v += kick")
    kicks.connect(i=np.arange(len(driven)), j=driven)
    monitor = b2.SpikeMonitor(brain)

    network = b2.Network(brain, wiring, poisson, kicks, monitor)
    network.run(parameters.duration_s * b2.second, namespace=names)
    b2.device.build(directory=str(built), run=False)
    files = {name: b2.device.get_array_filename(monitor.variables[name]) for name in ("t", "i")}
    (built / _MANIFEST).write_text(json.dumps(files | {"dt_s": model.dt_s}))


def prepare(built: Path) -> Callable[[], SelfTimed]:
    manifest = json.loads((built / _MANIFEST).read_bytes())

    def call() -> SelfTimed:
        with tempfile.TemporaryDirectory() as name:
            command = [str(built / "main"), "--results_dir", f"{name}/"]
            done = subprocess.run(command, cwd=built, stderr=subprocess.PIPE, text=True)
            if done.returncode:
                raise RuntimeError(f"it ended with status {done.returncode}: {done.stderr[-500:]}")
            steps = np.rint(np.fromfile(Path(name, manifest["t"])) / manifest["dt_s"])
            neurons = np.fromfile(Path(name, manifest["i"]), np.int32)
            loop_seconds = float(Path(name, "last_run_info.txt").read_text().split()[0])
        events = np.stack([np.zeros_like(neurons), steps.astype(np.int32), neurons], axis=1)
        return SelfTimed({"spikes": events}, loop_seconds)

    return call
