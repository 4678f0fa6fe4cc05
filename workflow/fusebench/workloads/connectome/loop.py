"""A closed loop: each call sets new rates, and reads the neurons that those drive the most."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench import SelfTimed
from fusebench.api.workload import Arrays
from fusebench.workloads.connectome.model import model_of, wiring
from fusebench.workloads.connectome.parameters import LOOP_STEPS, Parameters
from spikefuse.connectome import ClosedLoop, Connectome
from spikefuse.connectome.experiment import Stimulus, kick_odds
from spikefuse.connectome.plain import PlainTrials

_READOUTS = 100


def prepare(inputs: Arrays, parameters: Parameters, device: str) -> Callable[..., SelfTimed]:
    connectome, model, readouts = wiring(inputs), model_of(inputs), _readouts(inputs)
    call_s = LOOP_STEPS * model.dt_s

    def call(noise_seed: NDArray[np.int64]) -> SelfTimed:
        seed, counts, v = int(noise_seed[0]), [], []
        loop = ClosedLoop(
            connectome, model=model, seed=seed, precision=parameters.precision, device=device
        )
        senses, motors = loop.neurons(inputs["driven"]), loop.neurons(readouts)
        all_rates, began = _rates(inputs, parameters, seed), time.perf_counter()
        for rates in all_rates:
            senses.activate(rates)
            loop.run(call_s)
            counts.append(motors.counts)
            v.append(motors.v)
        seconds = (time.perf_counter() - began) / len(all_rates)
        return SelfTimed({"counts": np.stack(counts), "v": np.stack(v)}, seconds)

    return call


def reference(connectome: Connectome, inputs: Arrays, parameters: Parameters, seed: int) -> Arrays:
    model, driven, readouts = model_of(inputs), inputs["driven"], _readouts(inputs)
    trial = PlainTrials(connectome, model, parameters.precision, [(Stimulus(), 0)], seed, threads=1)
    counts, v = [], []
    for number, rates in enumerate(_rates(inputs, parameters, seed)):
        trial.stimulate(Stimulus(driven, np.array([kick_odds(x, model) for x in rates])))
        events, _ = trial.advance(range(number * LOOP_STEPS, (number + 1) * LOOP_STEPS))
        counts.append((events[:, None] & 0xFFFFFFFF == readouts).sum(0, np.int32))
        v.append(trial.get("v")[0, readouts])
    return {"counts": np.stack(counts), "v": np.stack(v)}


def _rates(inputs: Arrays, parameters: Parameters, seed: int) -> NDArray[np.float64]:
    """[call, driven neuron]"""
    shape = parameters.steps // LOOP_STEPS, len(inputs["driven"])
    spread = min(parameters.rate_hz, 1 / model_of(inputs).dt_s - parameters.rate_hz)
    return parameters.rate_hz + spread * np.random.default_rng(seed).uniform(-1, 1, shape)


def _readouts(inputs: Arrays) -> NDArray[Any]:
    edges = np.isin(inputs["sources"], inputs["driven"])
    drive = np.bincount(inputs["targets"][edges], inputs["counts"][edges], inputs["neuron_count"])
    return np.argsort(-drive, kind="stable")[:_READOUTS]
