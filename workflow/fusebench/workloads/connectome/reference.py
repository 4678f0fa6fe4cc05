"""The plain stepper's spikes, and the statistics by which a peer's are judged."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from numpy.typing import NDArray

from fusebench.api.workload import Arrays
from fusebench.workloads.common.simulators import replicate_seed
from fusebench.workloads.connectome import loop, screens
from fusebench.workloads.connectome.model import model_of, wiring
from fusebench.workloads.connectome.parameters import Parameters
from spikefuse.connectome import Connectome, Experiment, Model
from spikefuse.connectome.experiment import Stimulus, stimuli
from spikefuse.connectome.fused import circuit_of
from spikefuse.connectome.plain import PlainTrials
from spikefuse.engine.circuits import Trials

_last: list[tuple[NDArray[np.int32], Connectome]] = []  # every replicate has the same edges
_inherited: tuple[tuple[Connectome, Model, str], Stimulus, int, int, bool]


def compute_reference(inputs: Arrays, parameters: Parameters, replicate: int) -> Arrays:
    """Trials run in processes, since NumPy's short calls would queue for one interpreter."""
    global _inherited
    if not (_last and _last[0][0] is inputs["sources"]):
        _last[:] = [(inputs["sources"], wiring(inputs))]
    connectome, model, precision = _last[0][1], model_of(inputs), parameters.precision
    experiment = Experiment(activate=inputs["driven"], rate_hz=parameters.rate_hz)
    seed = replicate_seed(inputs["noise_seed"][0], replicate)
    if not parameters.gives_spikes:
        own = screens.reference if parameters.is_screen else loop.reference
        return own(connectome, inputs, parameters, seed)
    stimulus = stimuli([experiment], connectome, model)[0]
    fused = replicate > 0  # these only measure the spread between seeds, which it does far sooner
    _inherited = (connectome, model, precision), stimulus, seed, parameters.steps, fused

    numbers, workers = range(parameters.trials), len(os.sched_getaffinity(0))
    if len(numbers) == 1:
        trials = [_one_trial(0)]
    else:
        forking = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(min(workers, len(numbers)), forking) as pool:
            trials = list(pool.map(_one_trial, numbers))
    return {name: np.concatenate([trial[name] for trial in trials]) for name in parameters.fields}


def _one_trial(number: int) -> Arrays:
    setup, stimulus, seed, steps, fused = _inherited
    trial: Trials | PlainTrials
    if fused:
        circuit = circuit_of(*setup)
        trial = Trials(circuit, circuit.deliverer(None, threads=1), [(stimulus, number)], seed)
    else:
        trial = PlainTrials(*setup, [(stimulus, number)], seed, threads=1)
    events, _ = trial.advance(range(steps))
    spikes = np.stack([np.full_like(events, number), events >> 32, events], axis=1)
    return {"spikes": spikes.astype(np.int32), "v": trial.get("v"), "g": trial.get("g")}


def statistics(spikes: NDArray[np.int32], parameters: Parameters) -> dict[str, float]:
    counts = np.bincount(spikes[:, 2]).astype(float)
    return {
        "spikes_per_second": len(spikes) / parameters.trials / parameters.duration_s,
        # As many equally active neurons would be as evenly spread. Unlike a count, it is smooth.
        "effective_neurons": counts.sum() ** 2 / max(1, (counts**2).sum()),
    }
