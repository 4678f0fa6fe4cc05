"""The runs whose spread sets the limits of the statistics.

Their weights are a little off, so their spikes part from the reference's, as an arm's do through
rounding. The CPU kernels run them, since NumPy would take many minutes for V1.
"""

import os

import numpy as np
import torch

from fusebench.api.workload import Arrays
from fusebench.workloads.training.fields import TRAINED
from fusebench.workloads.training.fused import prepare_fused
from fusebench.workloads.training.parameters import Parameters
from fusebench.workloads.training.step import Step

_NOISE = 2**-11  # the rounding error of float16
_EDGE_VISITS_PER_THREAD = 20_000_000  # in a step; for less, threads would mostly wait on each other

# The last case's model, which takes longer to build than to run.
_prepared: list[tuple[Parameters, list[torch.Tensor], Step]] = []


def run_replicate(inputs: Arrays, parameters: Parameters, replicate: int) -> Arrays:
    if not _prepared or _prepared[0][0] != parameters:
        tensors = {name: torch.tensor(x) for name, x in inputs.items()}
        tensors = {name: x.float() if x.is_floating_point() else x for name, x in tensors.items()}
        step = prepare_fused(tensors, parameters)
        _prepared[:] = [(parameters, [tensors[name] for name in TRAINED], step)]
    _, trained, step = _prepared[0]
    random = np.random.default_rng([parameters.seed, replicate])
    for name, weights in zip(TRAINED, trained, strict=True):
        # A part is common to all edges, as the rounding of the basis is. The rest averages out.
        errors = random.standard_normal() + random.standard_normal(len(weights))
        weights.numpy()[:] = inputs[name] * (1 + _NOISE * errors)
    useful = len(trained[0]) * parameters.batch // _EDGE_VISITS_PER_THREAD
    before = torch.get_num_threads()  # Snakemake sets 1; half the CPUs leave room for another case
    torch.set_num_threads(max(1, min(useful, len(os.sched_getaffinity(0)) // 2)))
    try:
        return step()
    finally:
        torch.set_num_threads(before)
