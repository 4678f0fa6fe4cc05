"""The least that one call needs; docs/fusebench/floors.md gives the reasons."""

from fusebench import Needs
from fusebench.workloads.layer.parameters import LAYERS, Parameters


def needs(parameters: Parameters) -> Needs:
    """Products with spikes could skip the zeros, but a gradient that passes to spikes is dense."""
    p = parameters
    rows = p.updates * p.steps * p.batch
    products = rows + (LAYERS * p.updates * (p.steps - 1) * p.batch if p.recurrent else 0)
    return Needs(bytes_moved=rows * p.channels, operations=2 * products * p.hidden**2)
