"""The library's simulator, called as a user would call it, and its plain stepper."""

import functools
from collections.abc import Callable
from typing import Any

from fusebench.api.workload import Arrays
from fusebench.workloads.brunel.parameters import STATES, Parameters, model_of, network_of
from fusebench.workloads.common import delayed
from spikefuse.brunel import Simulation, kernel_sources
from spikefuse.runtime import Source
from spikefuse.stepping.delays import Delays


def kernels(parameters: Parameters, device: str) -> list[Source]:
    delays = Delays.around(parameters.delay_ms, parameters.delays, delayed.DT_MS)
    return kernel_sources(device, parameters.precision, delays.span)


def prepare_fused(parameters: Parameters, device: str, delivery: str) -> Callable[..., Arrays]:
    return delayed.timed_call(functools.partial(_simulator(parameters), delivery=delivery), device)


def compute_reference(parameters: Parameters, noise_seed: Any, replicate: int) -> Arrays:
    return delayed.reference(_simulator(parameters), noise_seed, replicate)


def _simulator(parameters: Parameters) -> Callable[..., Arrays]:
    setup = network_of(parameters), model_of(parameters)
    return delayed.simulator(Simulation, *setup, parameters, STATES)
