"""Drive the fused CPU kernel."""

from pathlib import Path

import numpy as np

from spikefuse.connectome.trial import Setup, Trial
from spikefuse.runtime import Source, load_cpu
from spikefuse.stepping.events import Events
from spikefuse.stepping.precision import strict_source

_MAX_WINDOW = 32  # the kernel has a bit for each step of a window
_SPARE_EVENTS = 1 << 20


def kernel_source(precision: str) -> Source:
    return strict_source(Path(__file__).with_name("windows.cpp"), precision)


def default_threads(precision: str) -> int:
    threads = np.zeros(1, np.int64)
    load_cpu(kernel_source(precision)).kernel("default_threads")(threads.ctypes.data)
    return int(threads[0])


def advance(setup: Setup, trial: Trial, start: int, stop: int, threads: int) -> Events:
    """Run the steps from `start` to before `stop`, and return their spikes in order."""
    connectome, model, stimulus = setup.connectome, setup.model, trial.stimulus
    kernel = load_cpu(kernel_source(setup.precision)).kernel("advance")
    neurons = connectome.neurons
    # The log has room for every neuron to fire on each step of a window. Untouched, it is free.
    window = max(1, min(model.delay_steps, _MAX_WINDOW, (1 << 26) // neurons))
    constants = (
        *(np.array(setup.coefficients), connectome.starts, connectome.targets, connectome.counts),
        *(stimulus.driven, stimulus.odds, stimulus.silenced),
    )
    found = []
    while start < stop:
        pending = len(trial.in_flight)
        log = np.empty(pending + neurons * window + _SPARE_EVENTS, np.int64)
        log[:pending] = trial.in_flight
        progress = np.array([start, pending], np.int64)
        kernel(
            *(x.ctypes.data for x in (*constants, trial.v, trial.g, trial.wake, log, progress)),
            *(neurons, len(stimulus.driven), len(stimulus.silenced), len(log), stop, window),
            *(model.delay_steps, model.refractory_steps, setup.seed, trial.number, threads),
        )
        start, logged = progress.tolist()
        found.append(np.sort(log[pending:logged]))
        trial.record(found[-1], start, model.delay_steps)
    return np.concatenate(found)
