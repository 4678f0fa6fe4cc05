"""The checks of a call, which precede every launch: kernels read raw memory."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from spikefuse.arguments import require_choice, require_instance, require_integer
from spikefuse.errors import InputError
from spikefuse.glif.network import Network
from spikefuse.glif.state import Sequence, State
from spikefuse.glif.wiring import Wiring

MAX_BATCH = 65_535  # a dimension of the grid
MAX_STEPS = 2**24  # a float32 still counts the spikes


def checked_request(
    network: Network,
    wiring: Wiring,
    inputs: Mapping[str, Tensor],
    state: State | None,
    steps: int | None,
    record: str | Collection[str],
    forced: Tensor | None,
) -> tuple[Sequence, State]:
    require_instance("inputs", inputs, Mapping)
    if set(inputs) != set(network.inputs):
        raise InputError(f"`inputs` has {list(inputs)}, but the network has {list(network.inputs)}")
    series = {f"inputs[{name!r}]": (inputs[name], x.size) for name, x in network.inputs.items()}
    if forced is not None:
        series["forced"] = (forced, wiring.neurons)
    if state is not None:
        require_instance("state", state, State)

    batch = (
        None if state is None else _require("state.voltage", state.voltage, wiring, None, None)[0]
    )
    for name, (values, size) in series.items():
        steps, batch, _ = _require(name, values, wiring, steps, batch, size)
    steps = require_integer("steps", steps, 1, MAX_STEPS)
    batch = require_integer("the batch", 1 if batch is None else batch, 1, MAX_BATCH)
    shapes = State.shapes(batch, wiring.neurons, wiring.slots, wiring.receptors)
    shapes[0] = (batch, shapes[0][1] + wiring.input_delays.in_flight)
    if state is None:
        state = _first_state(shapes, wiring)
    for name, values, shape in zip(State._fields, state, shapes, strict=True):
        _require(f"state.{name}", values, wiring, *shape)

    record = [record] if isinstance(record, str) else record
    require_instance("record", record, Collection)
    for name in record:
        require_choice("record", name, ["spikes", "voltages"])
    sequence = Sequence(
        steps,
        _compute_dtype(wiring),
        counts=tuple(_counts(inputs[name]) for name in network.inputs),
        forced=None if forced is None else forced.detach().bool(),
        record_spikes="spikes" in record,
        record_voltages="voltages" in record,
    )
    return sequence, state.to(wiring.dtype)


def _first_state(shapes: list[tuple[int, ...]], wiring: Wiring) -> State:
    state = State.at_rest(shapes, wiring.constants.leak)
    if nest := wiring.constants.nest:
        return state._replace(voltage=nest.first_voltage.expand_as(state.voltage))
    return state


def _counts(given: Tensor) -> Tensor:
    """Counts below zero have no effect, and so get no gradient. Those of zero get one."""
    return given.masked_fill(given < 0, 0) if given.requires_grad else given


def _compute_dtype(wiring: Wiring) -> torch.dtype:
    """As with torch's own layers, autocast leaves float64 alone."""
    kind = wiring.device.type
    if wiring.dtype == torch.float32 and torch.is_autocast_enabled(kind):
        return torch.get_autocast_dtype(kind)
    return wiring.dtype


def _require(name: str, values: Tensor, wiring: Wiring, *shape: int | None) -> torch.Size:
    """None stands for any length."""
    require_instance(name, values, Tensor)
    if values.layout != torch.strided or values.is_complex():
        raise InputError(f"`{name}` must be dense and real")
    if values.device != wiring.device:
        raise InputError(f"`{name}` is on {values.device}, but the model is on {wiring.device}")
    pairs = zip(shape, values.shape, strict=False)
    if values.ndim != len(shape) or any(wanted not in (None, found) for wanted, found in pairs):
        wanted = ", ".join("any" if length is None else str(length) for length in shape)
        axes = "" if name.startswith("state") else " (steps, batch, sources)"
        raise InputError(f"`{name}` must have shape [{wanted}]{axes}, not {list(values.shape)}")
    return values.shape
