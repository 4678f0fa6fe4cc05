"""Cells and synapses in physical units, checked once and then read-only."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikefuse.arguments import require_instance, require_integer, require_positive
from spikefuse.currents.connectivity import checked_indices
from spikefuse.errors import InputError

MAX_NEURONS = 2**31 - 1
MAX_RECEPTORS = 32

# ArrayLike when given, and a read-only NumPy array afterwards.
Values = Any
Floor = Literal["positive", "zero or more"] | None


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

    def __post_init__(self) -> None:
        count = require_integer("count", self.count, 1, MAX_NEURONS)
        floors: dict[str, Floor] = {
            "conductance_ns": "positive",
            "capacitance_pf": "positive",
            "refractory_ms": "zero or more",
            "asc_decay_per_ms": "zero or more",
        }
        vars(self)["count"] = count
        for name in (parameter.name for parameter in fields(self)[1:]):
            shape = (count, 2) if name.startswith("asc_") else (count,)
            vars(self)[name] = _numbers(name, getattr(self, name), shape, floors.get(name))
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
    delays_ms: Values = 1.0  # input populations have no delay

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

    def __post_init__(self) -> None:
        require_instance("cells", self.cells, Cells)
        require_instance("inputs", self.inputs, Mapping)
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
            recurrent=self._checked("recurrent", self.recurrent, self.cells.count),
            inputs={name: self._population(name, given) for name, given in self.inputs.items()},
        )

    def pathways(self) -> list[Synapses]:
        """The recurrent edges, then those of each input."""
        return [self.recurrent, *(x.synapses for x in self.inputs.values())]

    def _population(self, name: str, given: Population) -> Population:
        require_instance("the name of an input", name, str)
        place = f"inputs[{name!r}]"
        require_instance(place, given, Population)
        require_instance(f"{place}.trainable", given.trainable, bool)
        size = require_integer(f"{place}.size", given.size, 1, MAX_NEURONS)
        return Population(size, self._checked(place, given.synapses, size), given.trainable)

    def _checked(self, place: str, given: Synapses, size: int) -> Synapses:
        require_instance(place, given, Synapses)

        def indices(name: str, values: ArrayLike, counted: str, limit: int) -> NDArray[Any]:
            return checked_indices(f"{place}.{name}", values, counted, limit).numpy()

        sources = indices("sources", given.sources, "the number of sources", size)
        targets = indices("targets", given.targets, "the number of cells", self.cells.count)
        if len(targets) != len(sources):
            raise InputError(f"`{place}` has {len(sources):,} sources but {len(targets):,} targets")
        types = indices("types", np.atleast_1d(given.types), "the basis's length", len(self.basis))
        shape = sources.shape
        return Synapses(
            _spread(f"{place}.sources", sources, shape),
            _spread(f"{place}.targets", targets, shape),
            _numbers(f"{place}.weights_pa", given.weights_pa, shape),
            _spread(f"{place}.types", types, shape),
            _numbers(f"{place}.delays_ms", given.delays_ms, shape, "zero or more"),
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
