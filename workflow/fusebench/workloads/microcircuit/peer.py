"""The same model in NEST."""

import math
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fusebench import SelfTimed
from fusebench.errors import UnsupportedError
from fusebench.workloads.microcircuit.parameters import WARM_UP_S, Parameters, model_of
from spikefuse.engine.threads import default_threads
from spikefuse.microcircuit import Model

_MOST_COMPACT_TARGETS = 2**16 - 2  # on one thread, which a compact synapse indexes with 16 bits
_MOST_SYNAPSES = 2**27 - 2  # on one thread


def prepare(parameters: Parameters) -> Callable[[], SelfTimed]:
    network = Network(model_of(parameters), parameters.seed, default_threads())
    network.run(WARM_UP_S, record=False)
    return lambda: network.run(parameters.duration_s, parameters.record)


def least_threads(model: Model) -> int:
    return math.ceil((model.synapses + model.neurons) / _MOST_SYNAPSES)


class Network:
    """NEST holds one network in a process, so a new one ends the last."""

    def __init__(self, model: Model, seed: int, threads: int) -> None:
        if threads < (least := least_threads(model)):
            raise UnsupportedError(f"NEST needs at least {least} threads for so many synapses")
        os.environ.setdefault("PYNEST_QUIET", "1")
        import nest

        self._nest, self._model, self._step = nest, model, 0
        nest.ResetKernel()
        nest.verbosity = nest.VerbosityLevel.ERROR
        nest.set(resolution=model.dt_ms, local_num_threads=threads, rng_seed=seed + 1)
        nest.keep_source_table = False
        is_compact = model.neurons / threads < _MOST_COMPACT_TARGETS
        self._synapse = "static_synapse_hpc" if is_compact else "static_synapse"
        self.populations = [self._population(at) for at in range(len(model.populations))]
        for (target, source), count in np.ndenumerate(model.synapse_counts):
            if count:
                self._connect(target, source)
        if model.background == "poisson":
            self._add_background()
        # Its neurons keep no count of their spikes, so every case needs this.
        self._recorder = nest.Create("spike_recorder", params={"time_in_steps": True})
        for population in self.populations:
            nest.Connect(population, self._recorder)

    def run(self, duration_s: float, record: bool) -> SelfTimed:
        nest, first = self._nest, self._step
        with nest.RunManager():
            started = time.perf_counter()
            nest.Run(1000.0 * duration_s)
            seconds = time.perf_counter() - started
        events = self._recorder.events
        self._recorder.n_events = 0
        self._step += round(1000 * duration_s / self._model.dt_ms)
        # NEST counts neurons from 1, and stamps a spike with the end of its step.
        step, neuron = (np.asarray(events[x], np.int64) - 1 for x in ("times", "senders"))
        if record:
            return SelfTimed({"step": step - first, "neuron": neuron}, seconds)
        return SelfTimed({"counts": np.histogram(neuron, self._model.starts)[0]}, seconds)

    def _population(self, at: int) -> Any:
        nest, model = self._nest, self._model
        constants = {
            "C_m": model.capacitance_pf,
            "tau_m": model.tau_membrane_ms,
            "tau_syn_ex": model.tau_synapse_ms,
            "tau_syn_in": model.tau_synapse_ms,
            "t_ref": model.refractory_ms,
            "E_L": model.rest_mv,
            "V_reset": model.reset_mv,
            "V_th": model.threshold_mv,
            "I_e": model.constant_currents_pa.item(at),
        }
        population = nest.Create("iaf_psc_exp", model.sizes.item(at), constants)
        initial_mv = model.initial_mean_mv.item(at), model.initial_sd_mv.item(at)
        population.V_m = nest.random.normal(*initial_mv)
        return population

    def _connect(self, target: int, source: int) -> None:
        model, at = self._model, (target, source)
        mean_pa = model.weight_mean_pa.item(at)
        signed = (0.0, np.inf) if mean_pa > 0 else (-np.inf, 0.0)
        delay_ms = model.delay_mean_ms.item(at), model.delay_sd_ms.item(at)
        self._nest.Connect(
            self.populations[source],
            self.populations[target],
            {"rule": "fixed_total_number", "N": model.synapse_counts.item(at)},
            {
                "synapse_model": self._synapse,
                "weight": self._normal(mean_pa, model.weight_sd_pa.item(at), *signed),
                "delay": self._normal(*delay_ms, model.dt_ms / 2, np.inf),
            },
        )

    def _normal(self, mean: float, sd: float, least: float, most: float) -> Any:
        return self._nest.math.redraw(self._nest.random.normal(mean, sd), least, most)

    def _add_background(self) -> None:
        """A generator sends each of its targets a train of its own."""
        nest, model = self._nest, self._model
        synapse = {"weight": model.background_weight_pa, "delay": model.dt_ms}
        for population, rate_hz in zip(self.populations, model.background_rates_hz, strict=True):
            generator = nest.Create("poisson_generator", params={"rate": float(rate_hz)})
            nest.Connect(generator, population, syn_spec=synapse | {"synapse_model": self._synapse})
