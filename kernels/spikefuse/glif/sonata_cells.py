"""Which nodes of a SONATA circuit are GLIF3 cells, and their parameters."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.glif.network import Cells
from spikefuse.glif.sonata_cell_files import read_cell_file
from spikefuse.io.errors import FileError, naming
from spikefuse.io.sonata.config import json_numbers
from spikefuse.io.sonata.graph import Graph
from spikefuse.io.sonata.members import Mask, Members

# These differ only in their synapses, which the basis describes.
_TEMPLATES = ("glif_psc", "glif_lif_asc_psc", "glif_psc_double_alpha")
_POINT_TYPES = ("", "point_neuron", "point_process", "point_soma", "point")
_FIELDS = {
    "V_th": "threshold_mv",
    "E_L": "rest_mv",
    "g": "conductance_ns",
    "C_m": "capacitance_pf",
    "t_ref": "refractory_ms",
    "asc_decay": "asc_decay_per_ms",
    "asc_amps": "asc_amps_pa",
}
# Any other value makes the cell another of the five GLIF models.
_FIXED = {"spike_dependent_threshold": 0, "adapting_threshold": 0, "asc_r": 1}
_WITHOUT_CURRENTS = {"asc_decay": 0, "asc_amps": 0, "asc_r": 1}


@dataclass(frozen=True)
class ReadCells:
    cells: Cells
    chosen: Mask  # among all nodes
    tau_syn_ms: NDArray[np.float64] | None  # if all cells have the same
    notes: list[str]


def read_cells(graph: Graph, glif_only: bool) -> ReadCells:
    chosen, others = np.zeros(graph.size, bool), Counter[str]()
    parts, taus = [], set[tuple[float, ...]]()
    for name, nodes in graph.nodes.items():
        glif = ~graph.is_input[graph.spans[name]]
        for model, members in _other_templates(nodes):
            others[model] += int((glif & members).sum())
            glif &= ~members
        parameters = _Parameters(graph, nodes, glif)
        for key, usual in _FIXED.items():
            differs = parameters.differs(key, usual, glif)
            others[f"GLIF with {key}"] += int(differs.sum())
            glif &= ~differs
        chosen[graph.spans[name]] = glif
        parts.append(parameters.checked(glif))
        taus |= parameters.tau_syn_ms(glif)

    named = ", ".join(f"{count:,} of `{model}`" for model, count in (+others).most_common(16))
    count = int(chosen.sum())
    with naming(graph.config.path):
        if not count:
            raise FileError(f"it has no GLIF3 cells, only {named or 'inputs'}")
        if named and not glif_only:
            raise FileError(
                f"it has cells of models that cannot be simulated: {named}. "
                f"Set `glif_only` to keep only its {count:,} GLIF3 cells"
            )
    values = {field: np.concatenate([x[key] for x in parts]) for key, field in _FIELDS.items()}
    shared = np.array(min(taus)) if len(taus) == 1 and all(taus) else None
    notes = [f"left out cells: {named}"] * bool(named)
    return ReadCells(Cells(count, **values), chosen, shared, notes)


def _other_templates(nodes: Members) -> Iterator[tuple[str, Mask]]:
    """A point neuron without a template counts as GLIF3, if it has the parameters."""
    templates, types = nodes.labels("model_template"), nodes.labels("model_type")
    for name in filter(None, templates.names):
        if name.casefold().removeprefix("nest:") not in _TEMPLATES:
            yield name, templates.among(name)
    for name in types.names:
        if name.casefold() not in _POINT_TYPES:
            yield name, types.among(name) & templates.among("")


class _Parameters:
    """Of one population: those in its cells' JSON files, under those of single nodes."""

    def __init__(self, graph: Graph, nodes: Members, wanted: Mask) -> None:
        self._nodes, self._labels = nodes, nodes.labels("dynamics_params")
        used = set(self._labels.used(wanted)) - {""}
        self._files: dict[int, tuple[Path, Mapping[str, Any]]] = {
            code: (path := graph.dynamics_file("node", name), read_cell_file(path))
            for code, name in enumerate(self._labels.names)
            if name in used
        }

    def differs(self, key: str, usual: float, chosen: Mask) -> Mask:
        """A cell that does not set it does not differ."""
        values = np.nan_to_num(self._values(key, chosen), nan=usual)
        return np.asarray(chosen & np.any(values != usual, axis=tuple(range(1, values.ndim))))

    def checked(self, chosen: Mask) -> dict[str, NDArray[np.float64]]:
        values = {key: self._values(key, chosen) for key in _FIELDS}
        faults = [(np.isnan(x), f"`{key}` is missing") for key, x in values.items()]
        faults += [(values[key] <= 0, f"`{key}` must be positive") for key in ("g", "C_m")]
        faults += [(values[key] < 0, f"`{key}` is negative") for key in ("t_ref", "asc_decay")]
        faults += [(values["V_th"] <= values["E_L"], "`V_th` must lie above `E_L`")]
        for wrong, problem in faults:
            if len(rows := np.nonzero(wrong.T & chosen)[-1]):
                raise FileError(f"{self._origin(rows[0])}: {problem}")
        return {key: x[chosen] for key, x in values.items()}

    def tau_syn_ms(self, chosen: Mask) -> set[tuple[float, ...]]:
        """The different ones, with an empty one for cells that have none or their own."""
        found: set[tuple[float, ...]] = set()
        if chosen.any() and "tau_syn" in self._nodes.own_parameters():
            return {()}
        for _, path, content in self._files_of(chosen):
            with naming(path):
                found.add(tuple(json_numbers("tau_syn", content.get("tau_syn", []))))
        return found

    def _values(self, key: str, chosen: Mask) -> NDArray[np.float64]:
        """Of each node; NaN where it has none. Files that no chosen cell needs are not checked."""
        if key not in _WITHOUT_CURRENTS:
            return self._given(key, chosen, ())
        without = self.differs("after_spike_currents", 1, chosen)
        values = self._given(key, chosen & ~without, (2,))
        values[without] = _WITHOUT_CURRENTS[key]
        return values

    def _given(self, key: str, chosen: Mask, row: tuple[int, ...]) -> NDArray[np.float64]:
        table = np.full((len(self._labels.names), *row), np.nan)
        for code, path, content in self._files_of(chosen):
            if key in content:
                with naming(path):
                    table[code] = json_numbers(key, content[key], math.prod(row)).reshape(row)
        return self._nodes.overridden(f"dynamics_params/{key}", table[self._labels.codes])

    def _files_of(self, chosen: Mask) -> Iterator[tuple[int, Path, Mapping[str, Any]]]:
        for code in np.unique(self._labels.codes[chosen]).tolist():
            yield code, *self._files.get(code, (self._nodes.file, {}))

    def _origin(self, row: int) -> str:
        own = f"{self._nodes.file}, row {row:,} of `{self._nodes.name}`"
        if (code := self._labels.codes[row]) not in self._files:
            return f"{own}, which has no `dynamics_params` file and no `model_type` of virtual"
        path = self._files[code][0]
        return f"{path} with {own}" if self._nodes.own_parameters() else str(path)
