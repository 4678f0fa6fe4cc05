"""Cells from SONATA against spike times that NEST 3.10 gave for the same circuits."""

import numpy as np
import pytest
import torch
from tests.support.sonata import NODE_TYPES, Files

from spikefuse.glif import Model, read_sonata

DT_MS = 0.5
BARE = {"V_th": -45, "E_L": -70, "g": 5, "C_m": 60, "t_ref": 2.25, "tau_syn": [2, 6]}
BARE |= {"asc_decay": [0.1, 0.3], "asc_amps": [-10, -50]}
WHOLE = BARE | {"after_spike_currents": True, "V_reset": -60, "V_m": -50, "asc_init": [20, -5]}
DOUBLE = WHOLE | {"tau_syn_fast": [2, 3], "tau_syn_slow": [7, 9], "amp_slow": [0.3, 0.5]}
# The first cell, its template, and the times of both cells' spikes.
CASES = {
    "every parameter": (WHOLE, "glif_psc", [9, 19.5, 29.5, 40.5, 50.5], [45, 55.5]),
    "NEST's defaults": (BARE, "glif_psc", [14.5, 28, 42, 56], [54.5]),
    "a synapse as slow as the membrane": (
        *(WHOLE | {"tau_syn": [12, 6]}, "glif_psc"),
        [12, 17, 21.5, 25.5, 29.5, 33.5, 37, 40.5, 44, 47.5, 51, 54.5, 58],
        [43, 48.5, 53.5, 58.5],
    ),
    "double alpha": (
        *(DOUBLE, "glif_psc_double_alpha"),
        [7.5, 14, 20.5, 27, 33.5, 40, 46, 51.5, 56.5],
        [40, 47.5, 54.5],
    ),
}


def circuit(folder, cell, template):
    """An input reaches the first cell after 3.25 ms, and that the second after 20."""
    files = Files(folder).nodes("v1", [0, 1], [1, 2]).nodes("lgn", [0], [9])
    files.edges("lgn", "v1", [0], [0], [1]).edges("v1", "v1", [0], [1], [2])
    files.write("net/node_types.csv", NODE_TYPES.replace("glif_psc a", f"{template} a"))
    types = "edge_type_id syn_weight delay dynamics_params\n1 300 3.25 exc.json\n2 150 20 inh.json"
    files.write("net/edge_types.csv", types)
    files.write("cells/a.json", cell)
    files.write("cells/b.json", WHOLE)
    files.spikes("s.h5", "spikes/lgn", [0] * 9, np.arange(0.2, 60, 7))
    files.inputs(drive={"input_file": "s.h5"})
    files.edit("simulation.json", run={"dt": DT_MS})
    return read_sonata(files.simulation)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_every_spike_is_nests(tmp_path, torch_kernels, case, fused):
    cell, template, *expected_ms = CASES[case]
    read = circuit(tmp_path, cell, template)
    model, state, spikes = Model(read.network, fused=fused).to(torch_kernels), None, []
    for counts in read.input_counts(120)["lgn"].split([2, 15, 103]):  # cut within the delays
        activity = model({"lgn": counts.to(torch_kernels)}, state)
        state, spikes = activity.state, [*spikes, activity.spikes[:, 0]]
    steps = [x.nonzero().flatten() for x in torch.cat(spikes).T]
    assert [((x + 1) * DT_MS).tolist() for x in steps] == expected_ms  # NEST names a step's end


def test_a_double_alpha_takes_nests_defaults(tmp_path):
    files = Files(tmp_path).nodes("v1", [0], [1]).edges("v1", "v1", [0], [0], [1])
    files.write("net/node_types.csv", NODE_TYPES.replace("glif_psc", "glif_psc_double_alpha"))
    network = read_sonata(files.circuit).network
    assert (network.tau_ms.tolist(), network.basis.tolist()) == ([2, 6], [[1, 0.3]])
