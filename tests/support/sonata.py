"""Write small SONATA networks."""

import json

import numpy as np
import pytest
from tests.support.networks import PUBLIC

h5py = pytest.importorskip("h5py")

SAMPLE = PUBLIC / "networks/sonata/point_450glifs"
CELL = {
    **{"V_th": -45.0, "E_L": -70.0, "g": 5.0, "C_m": 60.0, "t_ref": 2.0},
    **{"asc_decay": [0.1, 0.3], "asc_amps": [-10.0, -50.0], "tau_syn": [2.0, 6.0]},
    "after_spike_currents": True,
}
NODE_TYPES = """node_type_id model_type model_template dynamics_params
1 point_neuron nest:glif_psc a.json
2 point_neuron nest:glif_psc b.json
3 point_neuron nest:iaf_psc_alpha absent.json
9 virtual NULL NULL
"""
EDGE_TYPES = """edge_type_id syn_weight delay dynamics_params
1 2.5 1.0 exc.json
2 -4.0 3.0 inh.json
"""


class Files:
    """A folder with types and components, to which populations are added."""

    def __init__(self, folder):
        self.folder = folder
        self.circuit, self.simulation = folder / "circuit.json", folder / "simulation.json"
        self._networks = {"nodes": [], "edges": []}
        self.write("net/node_types.csv", NODE_TYPES)
        self.write("net/edge_types.csv", EDGE_TYPES)
        self.write("cells/a.json", CELL)
        self.write("cells/b.json", CELL | {"V_th": -50.0})
        self.write("synapses/exc.json", {"receptor_type": 1})
        self.write("synapses/inh.json", {"receptor_type": 2})

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    def edit(self, name, **changes):
        """None removes a key."""
        content = json.loads((self.folder / name).read_text()) | changes
        self.write(name, {key: x for key, x in content.items() if x is not None})

    def replace(self, name, dataset, values):
        """None removes it."""
        with h5py.File(self.folder / name, "a") as file:
            attributes = dict(file[dataset].attrs) if dataset in file else {}
            file.pop(dataset, None)
            if values is not None:
                file.create_dataset(dataset, data=values).attrs.update(attributes)

    def nodes(self, name, ids, types, own=None, file="nodes.h5"):
        self._population("node", file, name, {"node_id": ids}, types, own)
        return self

    def edges(self, source, target, sources, targets, types, own=None, file="edges.h5"):
        ends = {"source_node_id": sources, "target_node_id": targets}
        self._population("edge", file, name := f"{source}_{target}", ends, types, own)
        with h5py.File(self.folder / "net" / file, "a") as opened:
            for end, population in zip(ends, (source, target), strict=True):
                opened[f"edges/{name}/{end}"].attrs["node_population"] = population
        return self

    def inputs(self, **entries):
        self.write("simulation.json", {"network": "circuit.json", "inputs": entries})
        return self.simulation

    def spikes(self, name, group, ids, times, ids_name="node_ids", units="ms"):
        with h5py.File(self.folder / name, "a") as file:
            file[f"{group}/{ids_name}"] = np.array(ids, np.uint64)
            file[f"{group}/timestamps"] = np.array(times, float)
            file[f"{group}/timestamps"].attrs["units"] = units

    def _population(self, kind, file, name, ids, types, own):
        """`own` has each member's attributes. Those with the same keys form a group, backwards."""
        own = own or [{}] * len(types)
        layouts = sorted({tuple(x) for x in own})
        groups = np.array([layouts.index(tuple(x)) for x in own], np.uint16)
        rows = np.zeros(len(types), np.uint32)
        with h5py.File(self.folder / "net" / file, "a") as opened:
            population = opened.create_group(f"{kind}s/{name}")
            for number, keys in enumerate(layouts):
                members = np.flatnonzero(groups == number)[::-1]
                rows[members] = np.arange(len(members))
                group = population.create_group(str(number))
                for key in keys:
                    values = [own[member][key] for member in members]
                    group[key] = np.array(values, np.uint32) if key == "nsyns" else values
            for key, values in (ids | {f"{kind}_type_id": types}).items():
                population[key] = np.array(values, np.uint64)
            population[f"{kind}_group_id"], population[f"{kind}_group_index"] = groups, rows
        entry = {f"{kind}s_file": f"$NET/{file}", f"{kind}_types_file": f"$NET/{kind}_types.csv"}
        if entry not in self._networks[f"{kind}s"]:
            self._networks[f"{kind}s"].append(entry)
        folders = {"point_neuron_models_dir": "cells", "synaptic_models_dir": "${BASE}/synapses"}
        manifest = {"$NET": "$BASE/net", "$BASE": "."}
        self.write(
            "circuit.json",
            {"manifest": manifest, "components": folders, "networks": self._networks},
        )


def small(folder):
    """Three cells whose ids are out of order, and two inputs, one of which shares a cell's id."""
    return (
        Files(folder)
        .nodes("v1", [30, 10, 20], [1, 2, 1])
        .nodes("lgn", [10, 5], [9, 9], file="lgn.h5")
        .edges(
            *("v1", "v1", [20, 10, 30], [10, 30, 10], [1, 2, 1]),
            [{"nsyns": 2}, {"nsyns": 3}, {"syn_weight": 7.0, "delay": 2.0}],
        )
        .edges("lgn", "v1", [5, 10], [20, 10], [1, 1], [{"nsyns": 4}, {"nsyns": 1}], "inputs.h5")
    )
