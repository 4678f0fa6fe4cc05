"""What a connectome case may set, and the limits on it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from fusebench import InputError
from fusebench.settings import Count, PositiveAmount, PositiveCount
from fusebench.workloads.common.networks import NetworkParameters, read_case_network
from fusebench.workloads.common.simulators import as_bad_config, require_reference_memory

if TYPE_CHECKING:
    from spikefuse.io import Network

BRAIN_NEURONS, BRAIN_CONNECTIONS = 138_639, 15_091_983  # FlyWire 783, as Shiu et al. use it
SENSORY_NEURONS = 21  # as many as sense sugar
DT_S = 1e-4
LOOP_STEPS = 10  # of a call in a closed loop
_SAMPLE = 8
MAX_DRAWS = 2**31
MAX_DELAY_STEPS = 31  # the compiled baseline keeps a window's spikes as the bits of an int32


class Parameters(NetworkParameters):
    neurons: Annotated[Count, Field(ge=1_000, le=4_000_000)] | None = None
    activate: str | None = None  # ids, with commas or spaces between them
    scattered: PositiveCount | None = None
    rate_hz: Annotated[PositiveAmount, Field(le=1 / DT_S)] = 200
    duration_s: Annotated[PositiveAmount, Field(ge=0.01, le=1000)] = 1
    trials: PositiveCount = 1
    precision: Literal["float32", "float64"] = "float32"
    seed: Annotated[Count, Field(le=2**31)] = 0
    call: Literal["run", "simulate", "silence-each", "activate-each", "closed-loop"] = "run"
    top: PositiveCount | None = None
    sample: Annotated[PositiveCount, Field(le=1000)] = _SAMPLE

    @model_validator(mode="after")
    def _each_comes_from_one_place(self) -> Self:
        if self.network is not None and self.neurons:
            raise ValueError("`network` sets the size, so leave out `neurons`")
        if self.activate is not None and self.scattered:
            raise ValueError("set either `activate` or `scattered`")
        needs_stimulus = self.network is not None and self.call != "activate-each"
        if needs_stimulus and not (self.ids or self.scattered):
            raise ValueError("a `network` needs `activate` or `scattered`")
        if abs(self.duration_s / DT_S - self.steps) > 1e-4:
            raise ValueError("`duration_s` must be a whole number of steps of 0.1 ms")
        if not self.is_screen and (self.top, self.sample) != (None, _SAMPLE):
            raise ValueError("`top` and `sample` are for a screen")
        if self.call == "closed-loop" and (self.trials > 1 or self.steps % LOOP_STEPS):
            raise ValueError("a closed loop has one trial, of a whole number of milliseconds")
        return self

    def _unused(self) -> set[str]:
        unused = super()._unused() | (set() if self.is_screen else {"top", "sample"})
        return unused | ({"call"} if self.call == "run" else set())

    @property
    def is_screen(self) -> bool:
        return self.call.endswith("-each")

    @property
    def gives_spikes(self) -> bool:
        return self.call in ("run", "simulate")

    @property
    def fields(self) -> list[str]:
        """Of a call that gives spikes."""
        return ["spikes", "v", "g"] if self.call == "run" else ["spikes"]

    @property
    def steps(self) -> int:
        return round(self.duration_s / DT_S)

    @property
    def ids(self) -> list[str]:
        return (self.activate or "").replace(",", " ").split()


def check(parameters: Parameters, files: Mapping[str, Path]) -> None:
    if parameters.rate_hz * DT_S == 1:
        raise InputError(
            "with a kick in every step, each seed gives the same spikes, so a cached result "
            f"would pass; set `rate_hz` below {1 / DT_S:,.0f}"
        )
    if files:
        network = read_case_network(parameters, files, counts=True)
        _require_simulable(network, files["network"])
        neurons, connections = network.neurons, network.connections
    else:
        neurons = parameters.neurons or BRAIN_NEURONS
        connections = neurons * BRAIN_CONNECTIONS // BRAIN_NEURONS
    driven = parameters.scattered or len(parameters.ids) or SENSORY_NEURONS
    if driven > neurons:
        raise InputError(f"{driven:,} neurons cannot be activated among {neurons:,}")
    if (draws := parameters.steps * parameters.trials * driven) > MAX_DRAWS:
        raise InputError(f"steps x trials x activated is {draws:,}; the limit is {MAX_DRAWS:,}")
    require_reference_memory(64 * connections + 200 * neurons * parameters.trials + 3 * draws)


def _require_simulable(network: "Network", path: Path) -> None:
    from spikefuse.connectome import Model

    questions = list(network.unsettled)
    with as_bad_config():
        if Model.for_file(network.delay_ms).delay_steps > MAX_DELAY_STEPS:
            questions.append(f"its delay is over {MAX_DELAY_STEPS} steps; add `--delay none`")
    if network.delayed or (network.weights % 1).any():
        questions.append("the stock arms need whole weights and one delay, as with `--delay none`")
    if questions:
        raise InputError(
            f"{path}: {'. Also, '.join(questions)}. In a config, `--signs` is `network_signs`, and "
            "the other options go under `network_options`, as in `{sign: none}`"
        )
