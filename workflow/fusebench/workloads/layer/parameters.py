"""What a case of the layer may set, and the constants of its training."""

from typing import Annotated

from pydantic import Field

from fusebench.settings import Count, PositiveCount, Settings
from fusebench.workloads.common.simulators import require_reference_memory

LAYERS, CLASSES = 2, 10
SLOPE = 2.0  # of the arctan surrogate
LEARNING_RATE = 1e-3


class Parameters(Settings):
    channels: PositiveCount = 128
    hidden: PositiveCount = 256
    batch: PositiveCount = 64
    steps: Annotated[PositiveCount, Field(ge=4, le=1000)] = 32
    updates: Annotated[PositiveCount, Field(le=100)] = 20
    recurrent: bool = False
    seed: Annotated[Count, Field(le=2**32)] = 0


def check(parameters: Parameters) -> None:
    p = parameters
    activations = p.steps * p.batch * (9 * p.updates * p.channels + 100 * p.hidden)
    require_reference_memory(activations + 40 * p.hidden * (p.channels + 3 * p.hidden))
