import dataclasses
import json

import numpy as np

from spikefuse.io import Network
from spikefuse.io.network import Delayed


def wired(neurons, *edges, ids=None):
    sources, targets, counts = np.array(edges, float).reshape(-1, 3).T
    return Network(neurons, sources.astype(np.int32), targets.astype(np.int32), counts, ids)


def random_network(neurons, degree=30, seed=0):
    """Recurrent enough to fire beyond its driven neurons, with repeated pairs and autapses."""
    random = np.random.default_rng(seed)
    ends = random.integers(neurons, size=(2, neurons * degree), dtype=np.int32)
    return Network(neurons, *ends, random.integers(-70, 80, neurons * degree).astype(float))


def with_own_delays(network, longest_ms, seed=0):
    delays_ms = np.random.default_rng(seed).uniform(0, longest_ms, network.connections)
    rows = Delayed(network.sources, network.targets, network.weights, delays_ms)
    return dataclasses.replace(network, delayed=rows)


def events(spikes):
    return np.stack([spikes.experiment, spikes.trial, spikes.step, spikes.neuron], 1).tolist()


def random_case(seed, cells=40, edges=600, steps=600, dt_ms=0.1):
    """A diagnostic case's spec and arrays."""
    random = np.random.default_rng(seed)
    model = {
        "threshold_mv": random.uniform(-47, -44),
        "reset_potential_mv": random.uniform(-56, -50),
        "resting_potential_mv": random.uniform(-54, -51),
        "synaptic_delay_ms": 18 * dt_ms,
        "refractory_ms": 22 * dt_ms,
        "w_syn_mv_per_anatomical_synapse": 0.275,
    }
    arrays = {
        "nodes": random.permutation(1000)[:cells].astype(np.int32),
        "edge_id": 3 * np.arange(edges),
        "src": np.sort(random.integers(cells, size=edges, dtype=np.int32)),
        "dst": random.integers(cells, size=edges, dtype=np.int32),
        "signed_raw": random.integers(-60, 90, edges),
        "requests": (random.random((steps, cells)) < 0.004).astype(np.uint8),
        "external_mv": random.normal(0, 3, (steps, cells)) * (random.random((steps, cells)) < 0.1),
        "initial_v_mv": random.uniform(-55, -44, cells),
        "initial_g_mv": random.normal(0, 2, cells),
    }
    return {"dt_ms": dt_ms, "steps": steps, "duration_ms": steps * dt_ms, "model": model}, arrays


def write_case(folder, spec, arrays):
    folder.mkdir()
    (folder / "spec.json").write_text(json.dumps(spec))
    np.savez(folder / "arrays.npz", **arrays)
    return folder
