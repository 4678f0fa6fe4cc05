"""snnTorch's neuron, with its decay learned through a sigmoid as in the other arms."""

import snntorch
import torch
from snntorch import surrogate
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import Call
from fusebench.workloads.layer.parameters import SLOPE
from fusebench.workloads.layer.training import Neurons, stepped, training

_BELOW_ONE = 1 - 2.0**-24  # it fires above its threshold, and the other arms from theirs on


def prepare(inputs: Arrays) -> Call:
    return training(inputs, _neurons)


def _neurons(device: torch.device) -> Neurons:
    node = snntorch.Leaky(0.5, _BELOW_ONE, surrogate.atan(SLOPE), reset_mechanism="zero").to(device)
    logit = torch.zeros((), device=device, requires_grad=True)

    def run(currents: Tensor, recurrent: Tensor | None) -> Tensor:
        node.beta = logit.sigmoid()
        return stepped(node, currents, recurrent)

    return Neurons(run, logit)
