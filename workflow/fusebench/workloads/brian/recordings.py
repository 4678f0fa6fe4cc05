"""What a script's runs leave behind, as arrays that are alike on every device.

A field is called `<kind>.<name>`:

    spikes  rows of step and neuron, sorted       extent  a spike monitor's neurons, steps and dt
    counts  of a monitor that records no times    trace   [samples, recorded], also of a rate
    values  that a monitor records with events    state   a neuron group's last values
    weights the last values of synapses' variables
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DRAWS = "draws"  # a further field: the state of NumPy's generator before the last run
MOST_VALUES = 2**20  # of a trace or a state; every sample's outputs are stored
_BOOKKEEPING = ("lastspike", "not_refractory", "lastupdate")


class Source(NamedTuple):
    """One of Brian's objects."""

    kind: str
    name: str
    arrays: Mapping[str, Any]  # Brian's variables, or the files that a program writes them to
    shape: Sequence[float] = ()  # the extent of spikes, or a trace's number of columns


def source_of(item: Any, name: str, dt_s: float, end_s: float) -> Source | None:
    import brian2 as b2

    def variables(*names: str) -> dict[str, Any]:
        return {x: item.variables[x] for x in names}

    if isinstance(item, b2.EventMonitor):
        if not {"t", "i"} <= set(item.record_variables):
            return Source("counts", name, variables("count"))
        extent = len(item.source), round(end_s / dt_s), dt_s
        return Source("spikes", name, variables(*sorted(item.record_variables)), extent)
    if isinstance(item, b2.StateMonitor):
        return Source("trace", name, variables(*item.record_variables), [item.n_indices])
    if isinstance(item, b2.PopulationRateMonitor):
        return Source("trace", name, variables("rate"), [1])
    if isinstance(item, b2.NeuronGroup | b2.Synapses):
        kind = "weights" if isinstance(item, b2.Synapses) else "state"
        return Source(kind, name, variables(*_own_state(item)))
    return None


def _own_state(group: Any) -> Iterator[str]:
    """An event-driven variable is left out, since its value is that of some earlier time."""
    event_driven = getattr(getattr(group, "event_driven", None), "diff_eq_names", ())
    for name, equation in group.equations.items():
        is_stored = equation.type != "subexpression" and "linked" not in equation.flags
        if is_stored and name not in (*_BOOKKEEPING, *event_driven) and not name.startswith("_"):
            yield name


def fields(sources: Sequence[Source], read: Callable[[Any], NDArray[Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for kind, name, arrays, shape in sources:
        values = {key: read(x) for key, x in arrays.items()}
        if kind == "spikes":
            steps, neurons = np.rint(values.pop("t") / shape[2]), values.pop("i")
            order = np.lexsort((neurons, steps))  # a GPU gives those of a step in any order
            found[f"spikes.{name}"] = np.stack([steps, neurons], axis=1).astype(np.int64)[order]
            found[f"extent.{name}"] = np.array(shape, float)
            found |= {f"values.{name}.{key}": x[order] for key, x in values.items()}
        elif kind == "trace":
            for key, x in values.items() if shape[0] else ():
                found |= _trace(f"trace.{name}.{key}", x.reshape(-1, int(shape[0])))
        else:
            found |= {f"{kind}.{name}.{key}": _thinned(x) for key, x in values.items()}
    return found


def _trace(field: str, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Of a large one some columns are kept, and means in which all the others count."""
    if values.size <= MOST_VALUES or values.shape[1] == 1:
        return {field: np.array(values)}
    stride = -(-values.size // MOST_VALUES)
    with np.errstate(all="ignore"):
        by_sample, by_column = (values.mean(axis, dtype=float) for axis in (1, 0))
    return {
        field: np.array(values[:, ::stride]),
        f"{field}.all": by_sample[:, None],
        f"values.{field.partition('.')[2]}.each": by_column,
    }


def _thinned(values: NDArray[Any]) -> NDArray[Any]:
    return np.array(values[:: max(1, -(-len(values) // MOST_VALUES))])
