"""SpikingJelly's neuron with a learned time constant."""

import torch
from spikingjelly.activation_based import neuron, surrogate
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import Call
from fusebench.workloads.layer.parameters import SLOPE, Parameters
from fusebench.workloads.layer.training import Neurons, stepped, training


def prepare(inputs: Arrays, parameters: Parameters) -> Call:
    def neurons(device: torch.device) -> Neurons:
        node = neuron.ParametricLIFNode(
            init_tau=2.0,
            decay_input=False,
            surrogate_function=surrogate.ATan(SLOPE),
            detach_reset=True,
            step_mode="s" if parameters.recurrent else "m",
        ).to(device)

        def run(currents: Tensor, recurrent: Tensor | None) -> Tensor:
            node.reset()
            if recurrent is None:
                return node(currents)  # type: ignore[no-any-return]
            return stepped(lambda current, unused: (node(current), unused), currents, recurrent)

        return Neurons(run, node.w, sign=-1)

    return training(inputs, neurons)
