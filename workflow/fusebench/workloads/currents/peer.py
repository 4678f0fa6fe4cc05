"""The currents of BMTK's DPointNet and their gradients, as one TensorFlow graph."""

import os
from collections.abc import Callable
from typing import Any

import bmtk.simulator.dpointnet.cell_models.glif3_cell as glif3_cell  # first, so a skip names it
import numpy as np
import tensorflow as tf
from bmtk.simulator.dpointnet.tf_utils import enable_tensorflow_optimizations

from fusebench.api.workload import Arrays
from fusebench.workloads.currents.parameters import Parameters


def prepare_bmtk(inputs: Arrays, parameters: Parameters, xla: bool) -> Callable[[], Arrays]:
    enable_tensorflow_optimizations()
    # XLA refuses the whole graph, whose shapes depend on the spikes, but can pick parts of it.
    os.environ.setdefault("TF_XLA_FLAGS", "--tf_xla_cpu_global_jit")
    tf.config.optimizer.set_jit("autoclustering" if xla else False)

    is_recurrent = parameters.form == "recurrent"
    operation = (
        glif3_cell.calculate_synaptic_currents
        if is_recurrent
        else glif3_cell.calculate_input_currents
    )
    columns = inputs["spikes"].shape[1]
    shape = tuple(np.array([columns // parameters.delay_slots, columns]))
    # Each has the dtype and the kind of tensor that DPointNet's cell gives it.
    ends = np.stack([inputs["targets"], inputs["columns"]], axis=1)
    indices = tf.Variable(ends, dtype=tf.int64, trainable=False)
    masters = tf.Variable(inputs["weights"].numpy())
    shadow = tf.Variable(masters, trainable=False)
    basis, types = tf.constant(inputs["basis"].numpy()), tf.constant(inputs["types"], tf.int64)
    by_column = glif3_cell.make_pre_ind_table(ends, columns)

    def compute(spikes: Any, upstream: Any = None) -> dict[str, Any]:
        leaves = {"weight_gradient": masters} | ({"spike_gradient": spikes} if is_recurrent else {})
        with tf.GradientTape() as tape:
            tape.watch(leaves)
            currents = operation(spikes, indices, masters, shadow, shape, basis, types, by_column)
        gradients = {} if upstream is None else tape.gradient(currents, leaves, upstream)
        return {"currents": currents, **gradients}

    # These share the inputs' memory, which torch aligns as TensorFlow needs. So no call copies.
    names = ["spikes", "upstream"] if parameters.backward else ["spikes"]
    activity = [tf.experimental.dlpack.from_dlpack(inputs[name].__dlpack__()) for name in names]
    # The loop in its gradient cannot be traced for a fixed batch of 1, and others gain nothing.
    graph = tf.function(compute, [tf.TensorSpec((None, x.shape[1]), x.dtype) for x in activity])
    # `np.asarray` shares a tensor's memory, where its method `numpy` would copy.
    return lambda: {name: np.asarray(x) for name, x in graph(*activity).items()}
