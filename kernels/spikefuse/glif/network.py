"""Cells and synapses in physical units, checked once and then read-only."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikefuse.arguments import require_choice, require_instance, require_integer, require_positive
from spikefuse.currents.connectivity import checked_indices
from spikefuse.errors import InputError
from spikefuse.glif.options import Options

MAX_NEURONS = 2**31 - 1
MAX_RECEPTORS = 32
CELL_MODELS = ("dpointnet", "nest")

# ArrayLike when given, and a read-only NumPy array afterwards.
Values = Any
Floor = Literal["positive", "zero or more"] | None
_PARAMETERS: dict[str, Floor] = {
    **dict.fromkeys(("threshold_mv", "rest_mv", "asc_amps_pa")),
    **dict.fromkeys(("conductance_ns", "capacitance_pf"), "positive"),
    **dict.fromkeys(("refractory_ms", "asc_decay_per_ms"), "zero or more"),
}
_OF_NEST = ("reset_mv", "initial_mv", "resolution_ms")


@dataclass(frozen=True, eq=False)
class Cells:
    """Each parameter is one value for all cells, or one for each. The defaults are one cell type
    of the Allen Institute's model of mouse V1."""

    count: int
    threshold_mv: Values = -48.47
    rest_mv: Values = -75.36
    conductance_ns: Values = 8.119
    capacitance_pf: Values = 54.26
    refractory_ms: Values = 1.55
    asc_decay_per_ms: Values = (0.1, 0.3)  # of the two after-spike currents
    asc_amps_pa: Values = (-110.6, 243.9)
    _: KW_ONLY
    model: Literal["dpointnet", "nest"] = "dpointnet"  # whose equations; the rest is for NEST's
    reset_mv: Values = None  # by default, rest
    initial_mv: Values = None  # the same
    resolution_ms: float | None = None  # the step that the model was made for, if it is shorter

    def __post_init__(self) -> None:
        vars(self)["count"] = count = require_integer("count", self.count, 1, MAX_NEURONS)
        require_choice("model", self.model, CELL_MODELS)

        def check(name: str, values: Values, floor: Floor = None) -> None:
            shape = (count, 2) if name.startswith("asc_") else (count,)
            vars(self)[name] = _numbers(name, values, shape, floor)

        for name, floor in _PARAMETERS.items():
            check(name, getattr(self, name), floor)
        if self.model == "nest":
            for name, given_mv in (("reset_mv", self.reset_mv), ("initial_mv", self.initial_mv)):
                check(name, self.rest_mv if given_mv is None else given_mv)
            if self.resolution_ms is not None:
                require_positive("resolution_ms", self.resolution_ms)
            if (self.reset_mv >= self.threshold_mv).any():
                raise InputError("`reset_mv` must lie below `threshold_mv`")
        elif given := [name for name in _OF_NEST if getattr(self, name) is not None]:
            raise InputError(f'`{given[0]}` needs model="nest"')
        if len(flat := np.flatnonzero(self.threshold_mv <= self.rest_mv)):
            raise InputError(
                f"`threshold_mv` must lie above `rest_mv`; for cell {flat[0]} it does not"
            )


@dataclass(frozen=True, eq=False)
class Synapses:
    """Edges in any order, which the weights keep; a pair may repeat. `types` are rows of the basis.
    The last three may each be one value for all edges. `Network` checks them."""

    sources: Values = ()
    targets: Values = ()
    weights_pa: Values = ()
    types: Values = 0
    delays_ms: Values = None  # by default 1 for recurrent edges, and 0 for those of an input

    def __len__(self) -> int:
        return len(self.sources)


@dataclass(frozen=True, eq=False)
class Population:
    """Sources outside the network, whose spike counts are given for each step."""

    size: int
    synapses: Synapses
    trainable: bool = False


@dataclass(frozen=True, eq=False)
class Network:
    """A spike through a synapse of type k feeds receptor r with `basis[k, r]` of its weight, as an
    alpha-shaped current that peaks after `tau_ms[r]`."""

    cells: Cells
    recurrent: Synapses
    inputs: Mapping[str, Population] = field(default_factory=dict)
    basis: Values = field(kw_only=True)
    tau_ms: Values = field(kw_only=True)
    dt_ms: float = field(default=1.0, kw_only=True)
    options: Options = field(default_factory=Options, kw_only=True)  # for what a Model is not given

    def __post_init__(self) -> None:
        require_instance("cells", self.cells, Cells)
        require_instance("inputs", self.inputs, Mapping)
        require_instance("options", self.options, Options)
        basis = _numbers("basis", self.basis)
        if basis.ndim != 2 or not len(basis) or not 0 < basis.shape[1] <= MAX_RECEPTORS:
            raise InputError(
                f"`basis` is a table [types, 1 to {MAX_RECEPTORS} receptors], "
                f"not of shape {list(basis.shape)}"
            )
        vars(self).update(
            basis=basis,
            tau_ms=_numbers("tau_ms", self.tau_ms, basis.shape[1:], "positive"),
            dt_ms=require_positive("dt_ms", self.dt_ms),
        )
        vars(self).update(
            recurrent=self._checked("recurrent", self.recurrent, self.cells.count, 1),
            inputs={name: self._population(name, given) for name, given in self.inputs.items()},
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A network that was saved without `options` ignored the delays of its inputs."""
        vars(self).update(state)
        if "options" not in state:
            inputs = {
                name: replace(x, synapses=replace(x.synapses, delays_ms=np.zeros(len(x.synapses))))
                for name, x in self.inputs.items()
            }
            vars(self).update(options=Options(), inputs=inputs)

    def pathways(self) -> list[Synapses]:
        """The recurrent edges, then those of each input."""
        return [self.recurrent, *(x.synapses for x in self.inputs.values())]

    def _population(self, name: str, given: Population) -> Population:
        require_instance("the name of an input", name, str)
        place = f"inputs[{name!r}]"
        require_instance(place, given, Population)
        require_instance(f"{place}.trainable", given.trainable, bool)
        size = require_integer(f"{place}.size", given.size, 1, MAX_NEURONS)
        return Population(size, self._checked(place, given.synapses, size, 0), given.trainable)

    def _checked(self, place: str, given: Synapses, size: int, delay_ms: float) -> Synapses:
        require_instance(place, given, Synapses)

        def indices(name: str, values: ArrayLike, counted: str, limit: int) -> NDArray[Any]:
            return checked_indices(f"{place}.{name}", values, counted, limit).numpy()

        sources = indices("sources", given.sources, "the number of sources", size)
        targets = indices("targets", given.targets, "the number of cells", self.cells.count)
        if len(targets) != len(sources):
            raise InputError(f"`{place}` has {len(sources):,} sources but {len(targets):,} targets")
        types = indices("types", np.atleast_1d(given.types), "the basis's length", len(self.basis))
        shape, delays_ms = sources.shape, delay_ms if given.delays_ms is None else given.delays_ms
        return Synapses(
            _spread(f"{place}.sources", sources, shape),
            _spread(f"{place}.targets", targets, shape),
            _numbers(f"{place}.weights_pa", given.weights_pa, shape),
            _spread(f"{place}.types", types, shape),
            _numbers(f"{place}.delays_ms", delays_ms, shape, "zero or more"),
        )


def _numbers(
    name: str, given: ArrayLike, shape: tuple[int, ...] | None = None, floor: Floor = None
) -> NDArray[np.float64]:
    try:
        values = np.asarray(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"`{name}` must be an array of real numbers: {error}") from None
    wrong = ~np.isfinite(values)
    if floor:
        wrong |= values <= 0 if floor == "positive" else values < 0
    if wrong.any():
        place = np.argwhere(wrong)[0].tolist() or ""
        wanted = f"finite and {floor}" if floor else "finite"
        raise InputError(f"`{name}` must be {wanted}, but `{name}{place}` is {values[wrong][0]}")
    return _spread(name, values, values.shape if shape is None else shape)


def _spread(name: str, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """A read-only view of that shape."""
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise InputError(
            f"`{name}` has shape {list(values.shape)}, which does not spread to {list(shape)}"
        ) from None
