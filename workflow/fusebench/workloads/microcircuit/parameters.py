"""What a microcircuit case may set, and the model that it means."""

from typing import Annotated

from pydantic import Field

from fusebench.settings import Count, PositiveAmount, PositiveCount, Settings
from spikefuse.microcircuit.model import Background, Model

WARM_UP_S = 0.5  # the published recipe discards this much


class Parameters(Settings):
    scale: PositiveAmount = 1
    in_degree_scale: PositiveAmount = 1
    background: Background = "poisson"
    duration_s: Annotated[PositiveCount, Field(le=100)] = 1  # the gate looks at whole seconds
    record: bool = False
    seed: Annotated[Count, Field(le=2**31)] = 0


def model_of(parameters: Parameters) -> Model:
    return Model(**parameters.model_dump(include={"scale", "in_degree_scale", "background"}))
