"""Pictures of an arm's outputs, which a workload may add to the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Raster:
    """A dot for each spike. Of too many, only those of every nth neuron are kept."""

    t_ms: Any
    neuron: Any
    groups: Mapping[str, int]  # the name and size of each run of neurons, from neuron 0 on


@dataclass(frozen=True)
class Boxes:
    """A box plot with the values of each group. The arms stand side by side."""

    values: Mapping[str, Any]
