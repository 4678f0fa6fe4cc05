"""A network of `spikefuse.glif` as an RNN of BMTK's DPointNet, with DPointNet's own loss."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from bmtk.simulator.dpointnet import RNN
from bmtk.simulator.dpointnet.cell_models import GLIF3Cell
from bmtk.simulator.dpointnet.loss_functions import TargetFiringRate, VoltageRegularization
from bmtk.simulator.dpointnet.network_adaptor import NetworkAdaptor

from spikefuse.glif import Network, Options, Synapses

_SAME_OPTIONS = (
    *("dampening_factor", "pseudo_gauss", "gauss_std", "lr_scale"),
    *("recurrent_dampening_factor", "voltage_gradient_dampening"),
)


class Pass(NamedTuple):
    """TensorFlow's tensors."""

    spikes: Any  # [batch, steps, cells]
    voltages: Any
    voltage_penalty: Any
    loss: Any
    gradients: list[Any]  # of the recurrent weights, then of each trained input's


class DPointNet:
    """In float32. With `forced`, a step's counts end with spikes that replace the cells' own."""

    def __init__(
        self, network: Network, options: Options, steps: int, batch: int, forced: bool = False
    ) -> None:
        cell_params = {name: getattr(options, name) for name in _SAME_OPTIONS} | {
            "dt": network.dt_ms,
            "tau_basis": network.tau_ms,
            "synaptic_basis_weights": network.basis,
            "hard_reset": bool(options.hard_reset),
            "max_delay": options.max_delay_ms,
            "recurrent_weight_scale": options.weight_scale,
        }
        cell = _ForcedCell if forced else GLIF3Cell
        self.rnn = rnn = RNN(steps, batch, dt=network.dt_ms, cell_cls=cell, cell_params=cell_params)
        rnn.add_network(_Arrays("cells", "recurrent", _recurrent(network)))
        for name, x in network.inputs.items():
            own = {"trainable": x.trainable, "weight_scale": options.weight_scale}
            rnn.add_network(_input(name, x.size, _edges(x.synapses) | {"options": own}))
        if forced:
            rnn.add_network(_input("forced", network.cells.count, _edges(Synapses([], [], [], []))))
        rnn.build()
        # The first run builds a part of the model, which cannot be done inside a training step.
        rnn.run_extractor(tf.zeros((batch, 1, rnn.cell.inputs_idx[-1])), rnn.zero_state)
        self.trained = rnn.model.trainable_variables
        self._penalty = VoltageRegularization(rnn, 1.0, penalty_mode=options.voltage_penalty)

    def differentiate(self, counts: Any, target_hz: float, voltage_cost: float) -> Pass:
        """From rest, on the inputs' counts side by side: [batch, steps, sources]."""
        rnn = self.rnn
        with tf.GradientTape() as tape:
            spikes, voltages = rnn.run_extractor(tf.cast(counts, rnn.dtype), rnn.zero_state)[0]
            penalty = self._penalty(voltages)
            loss = TargetFiringRate(rnn, target_hz)(spikes) + voltage_cost * penalty
        return Pass(spikes, voltages, penalty, loss, tape.gradient(loss, self.trained))


class _Arrays(NetworkAdaptor):  # type: ignore[misc]
    """A population in memory, in the form that DPointNet makes of SONATA files."""

    def __init__(self, name: str, kind: str, arrays: dict[str, Any]) -> None:
        super().__init__(name, kind)
        self._arrays = arrays

    @property
    def n_nodes(self) -> int:
        return int(self._arrays["n_nodes"])

    def to_dict(self) -> dict[str, Any]:
        return self._arrays


class _ForcedCell(GLIF3Cell):  # type: ignore[misc]
    """The given spikes take the place of the cell's own, and keep their surrogate gradient."""

    def call(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        outputs, (recent, *others) = super().call(inputs, states)
        cells = self.output_size // 2
        own = outputs[:, :cells]
        spikes = own + tf.stop_gradient(inputs[:, -cells:] - own)
        outputs, recent = (tf.concat([spikes, x[:, cells:]], 1) for x in (outputs, recent))
        return outputs, (recent, *others)


def _recurrent(network: Network) -> dict[str, Any]:
    cells = network.cells
    return {
        "n_nodes": cells.count,
        "node_type_ids": np.arange(cells.count),
        "node_params": {
            "V_th": cells.threshold_mv,
            "E_L": cells.rest_mv,
            "g": cells.conductance_ns,
            "C_m": cells.capacitance_pf,
            "t_ref": cells.refractory_ms,
            "k": cells.asc_decay_per_ms,
            "asc_amps": cells.asc_amps_pa,
        },
        "synapses": _edges(network.recurrent)
        | {"delays": network.recurrent.delays_ms, "dense_shape": (cells.count, cells.count)},
    }


def _input(name: str, size: int, edges: dict[str, Any]) -> _Arrays:
    sizes = {"n_nodes": size, "n_inputs": size}
    return _Arrays(name, "input", {**edges, **sizes, "input_type": "spikes"})


def _edges(synapses: Synapses) -> dict[str, Any]:
    indices = np.stack([synapses.targets, synapses.sources], axis=1).astype(np.int64)
    return {"indices": indices, "weights": synapses.weights_pa, "syn_ids": synapses.types}
