"""A screen as a user would call it, and a seeded sample of its conditions on the whole brain."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.workload import Arrays
from fusebench.workloads.connectome.model import model_of, wiring
from fusebench.workloads.connectome.parameters import Parameters
from spikefuse.connectome import Connectome, Experiment, Simulation
from spikefuse.connectome.screens import Screen


def prepare(inputs: Arrays, parameters: Parameters, device: str) -> Callable[..., Arrays]:
    connectome, control = wiring(inputs), _control(inputs, parameters)
    options = _options(inputs, parameters)
    options["duration_s"] = parameters.duration_s
    if parameters.call == "activate-each":
        options["activate_each"] = "all" if parameters.top is None else range(parameters.top)
    else:
        options |= {"silence_each": "active", "top": parameters.top}
    strongest = _strongest(connectome, parameters)

    def call(noise_seed: NDArray[np.int64]) -> Arrays:
        seed = int(noise_seed[0])
        table = Screen(connectome, control, seed=seed, device=device, fused=True, **options).table()
        perturbed = table["perturbed"].fill_null(-1).to_numpy()
        order = perturbed[np.diff(perturbed, prepend=-1) != 0]
        sample = _sample(order, strongest, parameters, seed)
        rows = table.filter(np.isin(perturbed, sample))
        cells = sample.searchsorted(rows["perturbed"].fill_null(-1)), rows["flywire_id"].to_numpy()
        counts, spread = (np.zeros((len(sample), connectome.neurons), x) for x in (np.int64, float))
        counts[cells], spread[cells] = rows["spikes"], rows["rate_sd_hz"]
        return {"perturbed": order, "counts": counts, "spread": spread}

    return call


def reference(connectome: Connectome, inputs: Arrays, parameters: Parameters, seed: int) -> Arrays:
    """The CPU's kernel for the whole brain, which the other cases check against the plain one."""
    control, options = _control(inputs, parameters), _options(inputs, parameters)

    def counts_of(experiment: Experiment) -> NDArray[np.int64]:
        whole = Simulation(connectome, experiment, seed=seed, device="cpu", fused=True, **options)
        spikes = whole.run(parameters.duration_s)
        cells = spikes.trial.astype(np.int64) * connectome.neurons + spikes.neuron
        counts = np.bincount(cells, minlength=parameters.trials * connectome.neurons)
        return counts.reshape(parameters.trials, -1)

    usual, key = counts_of(control), parameters.call.removesuffix("-each")
    order = np.arange(connectome.neurons)[: parameters.top]
    if key == "silence":
        order = np.argsort(-usual.sum(0), kind="stable")[: np.count_nonzero(usual.any(0))]
        order = order[: parameters.top]
    sample = _sample(order, _strongest(connectome, parameters), parameters, seed)
    changes: list[dict[str, Any]] = [{key: [x]} for x in sample[1:].tolist()]
    found = (counts_of(replace(control, **x)) if x else usual for x in [{}, *changes])
    counts, spread = zip(
        *((x.sum(0), x.std(0) / parameters.duration_s) for x in found), strict=True
    )
    return {"perturbed": order, "counts": np.stack(counts), "spread": np.stack(spread)}


def _control(inputs: Arrays, parameters: Parameters) -> Experiment:
    driven = inputs["driven"] if parameters.call == "silence-each" else ()
    return Experiment(activate=driven, rate_hz=parameters.rate_hz)


def _options(inputs: Arrays, parameters: Parameters) -> dict[str, Any]:
    return {"model": model_of(inputs), **parameters.model_dump(include={"trials", "precision"})}


def _strongest(connectome: Connectome, parameters: Parameters) -> NDArray[np.int64]:
    """The hundredth of the neurons that send the most synapses, or excite the most."""
    weights = connectome.counts if parameters.call == "activate-each" else abs(connectome.counts)
    sent = np.diff(np.append(0, weights.cumsum())[connectome.starts])
    return np.argsort(-sent, kind="stable")[: connectome.neurons // 100]


def _sample(
    order: NDArray[np.int64], strongest: NDArray[np.int64], parameters: Parameters, seed: int
) -> NDArray[np.int64]:
    """Ascending, from -1 for the control. Most neurons change little, so half are strong ones."""
    random = np.random.default_rng(seed)
    strong = random.permutation(order[np.isin(order, strongest)])[: parameters.sample // 2]
    others = random.permutation(order[~np.isin(order, strong)])[: parameters.sample - len(strong)]
    return np.sort(np.concatenate([[-1], strong, others]))
