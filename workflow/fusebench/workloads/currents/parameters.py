"""What a currents case may set, and the limits on it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import psutil
from pydantic import Field, model_validator

from fusebench import InputError
from fusebench.settings import Amount, Count, PositiveCount
from fusebench.workloads._networks import NetworkParameters, read_case_network

V1_NEURONS = 66_658
V1_EDGES = 23_525_415
MAX_EDGES = 500_000_000
MAX_VALUES = 2**31 - 1  # in any one tensor: the stock arms index with int32


class Parameters(NetworkParameters):
    neurons: PositiveCount | None = None
    edges: Annotated[PositiveCount, Field(le=MAX_EDGES)] | None = None
    batch: PositiveCount = 8
    rate: Annotated[Amount, Field(gt=0, le=1)] = 0.005
    dtype: Literal["float32", "float16", "bfloat16"] = "float32"
    backward: bool = True
    form: Literal["recurrent", "input"] = "recurrent"
    types: Literal["by_class", "random"] = "by_class"
    delays: PositiveCount = 5
    receptors: Annotated[PositiveCount, Field(le=64)] = 4
    seed: Count = 0

    @model_validator(mode="after")
    def _size_comes_from_one_place(self) -> Self:
        if self.network is not None and (self.neurons or self.edges):
            raise ValueError("`network` sets the size, so leave out `neurons` and `edges`")
        return self

    @property
    def delay_slots(self) -> int:
        return self.delays if self.form == "recurrent" else 1

    def synthetic_size(self) -> tuple[int, int]:
        """Neurons and edges. Unless set, they are V1's, or keep V1's edges per neuron."""
        neurons = self.neurons or V1_NEURONS
        return neurons, self.edges or neurons * V1_EDGES // V1_NEURONS


def check(parameters: Parameters, files: Mapping[str, Path]) -> None:
    if files:
        network = read_case_network(parameters, files)
        neurons, edges = network.neurons, network.connections
    else:
        neurons, edges = parameters.synthetic_size()
    if edges > MAX_EDGES:
        raise InputError(f"{edges:,} edges; the limit is {MAX_EDGES:,}")
    values = parameters.batch * neurons * max(parameters.delay_slots, parameters.receptors)
    if values > MAX_VALUES:
        raise InputError(
            f"batch x neurons x max(delays, receptors) is {values:,}; the limit is {MAX_VALUES:,}"
        )
    needed = 64 * edges + 48 * values  # the float64 reference
    if needed > (memory := psutil.virtual_memory().total):
        raise InputError(
            f"the reference needs {needed / 2**30:.0f} GiB; this host has {memory / 2**30:.0f}"
        )
