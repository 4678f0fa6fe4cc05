"""The model in Brian2 and Brian2CUDA."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from fusebench import SelfTimed
from fusebench.api.workload import Arrays
from fusebench.workloads.common import brian
from fusebench.workloads.connectome.parameters import Parameters

_EQUATIONS = """
dv/dt = (rest - v + g) / tau_membrane : volt (unless refractory)
dg/dt = -g / tau_synapse : volt (unless refractory)
pause : second (constant)
"""


def build(inputs: Arrays, parameters: Parameters, built: Path, cpus: int, openmp: bool) -> None:
    brian.use_host(cpus, openmp)
    _build(inputs, parameters, built)


def build_for_gpu(inputs: Arrays, parameters: Parameters, built: Path) -> None:
    brian.use_gpu()
    _build(inputs, parameters, built)


def _build(inputs: Arrays, parameters: Parameters, built: Path) -> None:
    import brian2 as b2

    from fusebench.workloads.connectome.model import model_of

    model, driven = model_of(inputs), inputs["driven"]
    brian.begin(parameters.precision, model.dt_ms, parameters.seed)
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
    brian.compile_run([brain, wiring, poisson, kicks], names, parameters.duration_s, built)


def prepare(built: Path, partitions: int | None = None) -> Callable[[], SelfTimed]:
    run = brian.prepare(built, partitions)

    def call() -> SelfTimed:
        timed = run()
        return replace(timed, outputs={"spikes": np.insert(timed.outputs["spikes"], 0, 0, axis=1)})

    return call
