"""The training step in BMTK's DPointNet, as one TensorFlow graph."""

import functools
from collections.abc import Callable
from typing import Any

import bmtk.simulator.dpointnet.optimizers as optimizers  # first, so a skip names it
import numpy as np
import tensorflow as tf

from fusebench.api.workload import Arrays
from fusebench.workloads.training.dpointnet import DPointNet
from fusebench.workloads.training.fields import GRADIENTS, INPUTS, TRAINED
from fusebench.workloads.training.parameters import VOLTAGE_COST, Parameters
from fusebench.workloads.training.step import LEARNING_RATE, wired_network
from spikefuse.glif import Network, Options


def prepare_bmtk(inputs: Arrays, parameters: Parameters) -> Callable[..., Arrays]:
    network = wired_network(inputs)
    masters, counts = ([inputs[name].numpy() for name in names] for names in (TRAINED, INPUTS))
    free = _graph(network, parameters, forced=False)
    # DPointNet cannot force spikes, so the gate's call gets a model that the timing never sees.
    with_forcing = functools.cache(lambda: _graph(network, parameters, forced=True))

    def step(forced: Arrays | None = None) -> Arrays:
        if forced is None:
            outputs, updated = free(masters, counts)
        else:
            spikes = np.unpackbits(forced["spike_bits"].numpy(), 2, network.cells.count, "little")
            outputs, updated = with_forcing()(masters, [*counts, spikes])
        for weights, values in zip(masters, updated, strict=True):
            weights[:] = values
        return {name: np.asarray(x) for name, x in outputs.items()}

    return step


def _graph(network: Network, parameters: Parameters, forced: bool) -> Any:
    """DPointNet's `TrainingEngine` takes the same step, but does not return its gradients."""
    model = DPointNet(network, Options(), parameters.steps, parameters.batch, forced)
    rnn, trained = model.rnn, model.trained
    with rnn.strategy.scope():
        optimizer = optimizers.create_optimizer("adam", LEARNING_RATE)
        optimizer.build(trained)

    def train(counts: Any) -> dict[str, Any]:
        done = model.differentiate(counts, parameters.target_hz, VOLTAGE_COST)
        optimizer.apply_gradients(zip(done.gradients, trained, strict=True))
        rms = [tf.sqrt(tf.reduce_mean(tf.square(x))) for x in done.gradients]
        return {
            "loss": done.loss,
            "rates_hz": 1000 * tf.reduce_sum(done.spikes, 1) / parameters.steps,
            "voltage": done.voltages[:, -1],
            "voltage_penalty": done.voltage_penalty,
            "gradient_rms": tf.stack(rms),
            **{name: x / y for name, x, y in zip(GRADIENTS, done.gradients, rms, strict=True)},
        }

    def step(masters: list[Any], counts: list[Any]) -> tuple[dict[str, Any], list[Any]]:
        for variable, weights in zip(trained, masters, strict=True):
            variable.assign(weights)
        rnn.cell.refresh_recurrent_weight_shadow()
        batch_first = tf.transpose(tf.concat(counts, 2), (1, 0, 2))
        outputs = rnn.strategy.run(train, (batch_first,))
        return outputs, [tf.convert_to_tensor(x) for x in trained]

    return tf.function(step)
