"""One step at a time in NumPy: the reference for the fused kernel."""

import numpy as np
from numpy.typing import NDArray

from spikefuse.connectome.trial import Setup, Trial
from spikefuse.connectome.wiring import Connectome
from spikefuse.stepping.events import Events
from spikefuse.stepping.rows import members

_DRAWN_AT_ONCE = 64


def advance(setup: Setup, trial: Trial, start: int, stop: int) -> Events:
    """Run the steps from `start` to before `stop`, and return their spikes in order."""
    k, model, stimulus = setup.coefficients, setup.model, trial.stimulus
    v, g, wake = trial.v, trial.g, trial.wake
    silenced = stimulus.mask(len(v), "silenced")
    # Whatever the refractory period, input on the step of a spike is lost.
    pause = np.where(stimulus.mask(len(v), "driven"), 1, max(1, model.refractory_steps))
    found, scratch = [], np.empty_like(v)
    for step in range(start, stop):
        if (step - start) % _DRAWN_AT_ONCE == 0:
            drawn = iter(stimulus.kicks(setup.seed, trial.number, step, step + _DRAWN_AT_ONCE))
            # As in the CPU's kernel: subnormals cannot move v, and some cores crawl on them.
            g[np.abs(g) < np.finfo(g.dtype).tiny] = 0

        resting = np.flatnonzero(wake > step)
        frozen = v[resting], g[resting]
        v *= k.cv
        v += np.multiply(k.cg, g, out=scratch)
        v += k.c0
        g *= k.gd
        v[resting], g[resting] = frozen

        fired = np.flatnonzero(v > k.threshold)
        fired = fired[wake[fired] <= step]
        wake[fired] = step + pause[fired]

        due = trial.in_flight[trial.in_flight >> 32 == step - model.delay_steps] & 0xFFFFFFFF
        reached, counts = _arrivals(setup.connectome, due[~silenced[due]])
        awake = wake[reached] <= step
        g[reached[awake]] += counts[awake].astype(g.dtype) * k.synapse

        kicked = stimulus.driven[next(drawn)]
        v[kicked[wake[kicked] <= step]] += k.kick

        v[fired], g[fired] = k.reset, 0
        found.append(step << 32 | fired)
        trial.record(found[-1], step + 1, model.delay_steps)
    return np.concatenate(found)


def _arrivals(
    connectome: Connectome, sources: NDArray[np.int64]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The neurons that these reach, and the sum of the signed counts that each one gets."""
    edges = members(connectome.starts, sources)
    reached, places = np.unique(connectome.targets[edges], return_inverse=True)
    return reached, np.bincount(places, connectome.counts[edges]).astype(np.int64)
