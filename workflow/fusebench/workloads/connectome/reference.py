"""The plain stepper's spikes, and the statistics by which a peer's are judged."""

import os

import numpy as np
from numpy.typing import NDArray

from fusebench.workload import Arrays
from fusebench.workloads.connectome.fused import simulator
from fusebench.workloads.connectome.parameters import Parameters

_OTHER_SEEDS = 2**40  # beyond those of any fixture


def compute_reference(inputs: Arrays, parameters: Parameters, replicate: int) -> Arrays:
    run, seed = simulator(inputs, parameters), int(inputs["noise_seed"][0])
    if replicate:  # these only measure the spread between seeds, which the kernel does far sooner
        return run(seed=seed + replicate * _OTHER_SEEDS, threads=1)
    return run(seed=seed, fused=False, threads=len(os.sched_getaffinity(0)))


def statistics(spikes: NDArray[np.int32], parameters: Parameters) -> dict[str, float]:
    counts = np.bincount(spikes[:, 2]).astype(float)
    return {
        "spikes_per_second": len(spikes) / parameters.trials / parameters.duration_s,
        # As many equally active neurons would be as evenly spread. Unlike a count, it is smooth.
        "effective_neurons": counts.sum() ** 2 / max(1, (counts**2).sum()),
    }
