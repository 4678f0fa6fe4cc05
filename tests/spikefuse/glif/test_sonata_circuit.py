"""From SONATA files to a GLIF3 network and its inputs."""

import re

import numpy as np
import pytest
import torch
from tests.support.networks import needs_public_data
from tests.support.sonata import CELL, EDGE_TYPES, NODE_TYPES, SAMPLE, Files, small

from spikefuse.errors import InputError
from spikefuse.glif import Model, Options
from spikefuse.glif.sonata import read_sonata

SAMPLE_CONFIG = SAMPLE / "config.simulation.json"
SPIKES = "timestamps population node_ids\n0.3 lgn 5\n0.35 lgn 5\n0 lgn 10\n0.4 lgn 10\n"
COUNTS = [[1, 0], [0, 0], [0, 0], [0, 2]]  # in steps of 0.1 ms
PROCESSED = NODE_TYPES.replace("\n", " mine\n").replace("mine", "model_processing", 1)
DATABASE_CELL = {
    **{"type": "GLIF", "El_reference": -0.07, "El": 0.001, "th_inf": 0.02, "R_input": 2e8},
    **{"C": 5e-11, "dt": 5e-5, "spike_cut_length": 40},
    **{"asc_tau_array": [0.01, 0.004], "asc_amp_array": [-1e-11, -5e-11]},
    "coeffs": {"th_inf": 1.2, "G": 1.1, "C": 0.9, "asc_amp_array": [2, 3]},
    "threshold_dynamics_method": {"name": "inf", "params": {}},
}


@pytest.fixture
def files(tmp_path):
    return small(tmp_path)


def rows(synapses):
    return np.stack(list(vars(synapses).values()), axis=1).tolist()


def refused(*words):
    return pytest.raises(InputError, match=".*".join(map(re.escape, words)))


def counts(files, name, **entry):
    config = files.inputs(drive={"input_type": "spikes", "input_file": name, **entry})
    return read_sonata(config, dt_ms=0.1).input_counts(4)["lgn"][:, 0].tolist()


@needs_public_data
def test_the_public_sample_names_its_other_cells():
    with refused("150 of `nest:iaf_psc_alpha`", "`glif_only`", "300 GLIF3"):
        read_sonata(SAMPLE_CONFIG)


@needs_public_data
def test_the_glif_cells_of_the_public_sample_and_their_input():
    circuit = read_sonata(SAMPLE_CONFIG, glif_only=True, dt_ms=1)
    assert circuit.ids.tolist() == list(range(300))
    assert circuit.network.tau_ms.tolist() == [5.5, 8.5, 2.8, 5.8]
    assert circuit.input_counts(3000)["lgn"].sum() == 3044


@needs_public_data
@pytest.mark.parametrize(
    ("options", "expected_hz", "share"),
    [
        ({"dt_ms": 0.1}, 76.0, 0.005),  # NEST 3.10 in that step
        ({"dt_ms": 1}, 76.5, 0.03),  # NEST 3.10 in the config's own step
        ({"dt_ms": 1, "cell_model": "dpointnet"}, 128, 0.01),
    ],
)
def test_the_public_sample_fires_as_in_nest(options, expected_hz, share):
    circuit = read_sonata(SAMPLE_CONFIG, glif_only=True, **options)
    inputs = circuit.input_counts(round(3000 / options["dt_ms"]))
    with torch.no_grad():
        rates_hz = Model(circuit.network, fused=True)(inputs, record=()).rates_hz
    assert rates_hz.mean().item() == pytest.approx(expected_hz, rel=share)


def test_cells_edges_and_receptors_are_those_of_the_files(files):
    circuit = read_sonata(files.circuit, trainable=["lgn"])
    network, lgn = circuit.network, circuit.network.inputs["lgn"]
    assert (circuit.ids.tolist(), circuit.input_ids["lgn"].tolist()) == ([30, 10, 20], [10, 5])
    assert {name: np.asarray(x).tolist() for name, x in vars(network.cells).items()} == {
        "count": 3,
        "threshold_mv": [-45, -50, -45],
        "rest_mv": [-70] * 3,
        "conductance_ns": [5] * 3,
        "capacitance_pf": [60] * 3,
        "refractory_ms": [2] * 3,
        "asc_decay_per_ms": [[0.1, 0.3]] * 3,
        "asc_amps_pa": [[-10, -50]] * 3,
        "model": "nest",
        "reset_mv": [-78.85] * 3,
        "initial_mv": [-78.85] * 3,
        "resolution_ms": 0.1,
    }
    assert rows(network.recurrent) == [[1, 0, -12, 1, 3], [0, 1, 7, 0, 2], [2, 1, 5, 0, 1]]
    assert rows(lgn.synapses) == [[1, 2, 10, 0, 1], [0, 1, 2.5, 0, 1]]
    assert (lgn.size, lgn.trainable, network.dt_ms) == (2, True, 1)
    assert (network.basis.tolist(), network.tau_ms.tolist()) == ([[1, 0], [0, 1]], [2, 6])
    plain = read_sonata(files.circuit, nsyns="ignore").network
    assert plain.recurrent.weights_pa.tolist() == [-4, 7, 2.5] and not plain.inputs["lgn"].trainable


def test_edges_are_sorted_where_a_packed_key_would_wrap(tmp_path):
    cells, random = 70_000, np.random.default_rng(0)
    sources, targets = random.integers(cells, size=(2, 500))
    files = Files(tmp_path).nodes("a", range(cells), [1] * cells)
    edges = read_sonata(
        files.edges("a", "a", sources, targets, [1] * 500).circuit
    ).network.recurrent
    assert list(zip(edges.targets, edges.sources, strict=True)) == sorted(
        zip(targets, sources, strict=True)
    )


def test_the_step_is_that_of_the_simulation_unless_it_is_set(files):
    files.inputs()
    files.edit("simulation.json", run={"dt": 0.25})
    assert [read_sonata(files.simulation, dt_ms=x).network.dt_ms for x in (None, 2)] == [0.25, 2]


def test_single_nodes_override_their_type(files):
    own = [{"dynamics_params/g": 8.0, "dynamics_params/asc_amps": [1.0, 2.0]}, {}]
    files.nodes("v2", [0, 1, 2], [1, 1, 3], [*own, {"model_type": "filter"}])
    files.replace("net/nodes.h5", "nodes/v2/0/dynamics_params", [1])
    files.replace("net/nodes.h5", "nodes/v2/0/@library/dynamics_params", ["a.json", "glif1.json"])
    files.write("cells/glif1.json", CELL | {"after_spike_currents": False})
    circuit = read_sonata(files.circuit)
    assert circuit.ids.tolist() == ["v1:30", "v1:10", "v1:20", "v2:0", "v2:1"]
    assert circuit.network.cells.conductance_ns[3:].tolist() == [8, 5]
    assert circuit.network.cells.asc_amps_pa[3:].tolist() == [[1, 2], [0, 0]]
    assert circuit.input_ids["v2"].tolist() == [2]


@pytest.mark.parametrize(
    ("name", "content", "model"),
    [
        ("net/node_types.csv", NODE_TYPES.replace("glif_psc b", "glif_cond b"), "nest:glif_cond"),
        (
            "net/node_types.csv",
            NODE_TYPES.replace("point_neuron nest:glif_psc b", "biophysical NULL b"),
            "biophysical",
        ),
        (
            "cells/b.json",
            {"adapting_threshold": True, "asc_amps": [1]},
            "GLIF with adapting_threshold",
        ),
        (
            "cells/b.json",
            DATABASE_CELL | {"threshold_dynamics_method": {"name": "spike_component"}},
            "GLIF with spike_dependent_threshold",
        ),
        ("cells/b.json", CELL | {"asc_r": [1, 0.5]}, "GLIF with asc_r"),
    ],
)
def test_another_cell_model_is_named_or_left_out_with_its_edges(files, name, content, model):
    files.write(name, content)
    with refused(f"1 of `{model}`", "`glif_only`"):
        read_sonata(files.circuit)
    circuit = read_sonata(files.circuit, glif_only=True)
    assert circuit.ids.tolist() == [30, 20] and not len(circuit.network.recurrent)
    assert rows(circuit.network.inputs["lgn"].synapses) == [[1, 1, 10, 0, 1]]
    assert model in str(circuit.notes) and "left out 4 edges" in str(circuit.notes)


def test_the_option_overrides_the_table_which_overrides_the_synapse_files(files):
    def basis(**options):
        return read_sonata(files.circuit, tau_basis=(1, 2, 3), **options).network.basis.tolist()

    files.edit("synapses/exc.json", basis_weights=[0.5, -1, 2])
    assert basis() == [[0.5, -1, 2], [0, 1, 0]]
    table = files.write("basis.csv", "w1;connection_name;w0;w2\n0,5;exc;4;6\n1;unused;1;1\n")
    with refused("basis.csv: it has no row `inh`"):
        basis(basis_weights_file=table)
    assert basis(basis_weights_file=table, receptors={"inh": 2}) == [[4, 0.5, 6], [0, 1, 0]]
    receptors = {"exc.json": 3, "inh": [1, 1, 0]}
    assert basis(basis_weights_file=table, receptors=receptors) == [[0, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize("tau_basis", [[1, 3], "tau.npy"])
@pytest.mark.parametrize("place", ["components", "rnn_cell_params"])
def test_a_config_for_dpointnet_names_its_basis_and_ignores_nsyns(files, place, tau_basis):
    np.save(files.folder / "tau.npy", [1.0, 3.0])
    files.write("basis.csv", "name,w0,w1\nexc,1,2\ninh,3,4\n")
    config = {"components": {}, "rnn_cell_params": {"tau_basis": tau_basis, "hard_reset": True}}
    config[place]["basis_weights_file"] = "basis.csv"
    files.inputs()
    files.edit("simulation.json", **config)
    network = read_sonata(files.simulation).network
    assert (network.basis.tolist(), network.tau_ms.tolist()) == ([[1, 2], [3, 4]], [1, 3])
    assert network.recurrent.weights_pa.tolist() == [-4, 7, 2.5]
    assert network.cells.model == "dpointnet" and Model(network).options.hard_reset
    network = read_sonata(files.simulation, tau_basis=[5, 6], nsyns="multiply").network
    assert (network.tau_ms.tolist(), network.recurrent.weights_pa.tolist()) == ([5, 6], [-12, 7, 5])
    files.edit("simulation.json", rnn_cell_params={"tau_basis": "basis.csv"})
    with refused("basis.csv: not a .npy file"):
        read_sonata(files.simulation)


def test_a_cell_of_the_allen_database_is_converted(files):
    for name in "ab":
        files.write(f"cells/{name}.json", DATABASE_CELL)
    network = read_sonata(files.circuit).network
    values = np.hstack([x[0] for x in vars(network.cells).values() if np.ndim(x)])
    assert values == pytest.approx([-46, -69, 5.5, 45, 2, 0.1, 0.25, -20, -150, -70, -69])
    assert network.tau_ms.tolist() == [5.5, 8.5, 2.8, 5.8]


def test_a_cell_without_after_spike_currents_needs_none_of_their_parameters(files):
    files.edit("cells/b.json", after_spike_currents=False, asc_amps=[], asc_r=[0.5, 0.5])
    assert read_sonata(files.circuit).network.cells.asc_amps_pa[1].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("column", "value", "name", "weights_pa"),
    [
        ("is_gap_junction", "True", "gap_junctions", [7, 5]),
        ("weight_function", "by_angle", "weight_functions", [-12, 7, 5]),
        ("model_template", "stdp_synapse", "synapse_models", [-12, 7, 5]),
    ],
)
def test_what_cannot_be_simulated_is_refused_until_it_is_ignored(
    files, column, value, name, weights_pa
):
    lines = zip(EDGE_TYPES.splitlines(), [column, "NULL", value], strict=True)
    files.write("net/edge_types.csv", "\n".join(map(" ".join, lines)))
    with refused("cannot be simulated", f"add '{name}' to `ignore`"):
        read_sonata(files.circuit)
    circuit = read_sonata(files.circuit, ignore=[name])
    assert circuit.network.recurrent.weights_pa.tolist() == weights_pa
    assert circuit.notes[-1].startswith("ignored")


def test_a_column_of_ports_is_said_to_have_no_effect(files):
    lines = zip(EDGE_TYPES.splitlines(), ["receptor_type", "2", "1"], strict=True)
    files.write("net/edge_types.csv", "\n".join(map(" ".join, lines)))
    circuit = read_sonata(files.circuit)
    assert circuit.network.basis.tolist() == [[1, 0], [0, 1]]
    assert "`receptor_type` is not applied" in str(circuit.notes)


def test_the_settings_of_a_config_for_dpointnet_are_applied(files):
    files.inputs(drive={"node_set": {"population": "lgn"}, "weight_scale": 3})
    stage = {"inputs": {"drive": {"node_set": "lgn", "trainable": True}}}
    files.edit("simulation.json", training={"parameters": [stage]})
    settings = {"max_delay": 2, "gauss_std": 0.2, "recurrent_weight_scale": 2, "hard_reset": False}
    files.edit("simulation.json", rnn_cell_params=settings)
    network = read_sonata(files.simulation).network
    assert network.recurrent.weights_pa.tolist() == [-8, 14, 5]
    lgn = network.inputs["lgn"]
    assert lgn.trainable and rows(lgn.synapses) == [[1, 2, 7.5, 0, 0], [0, 1, 7.5, 0, 0]]
    options = Model(network, Options(gauss_std=0.5, lr_scale=4)).options
    assert (options.max_delay_ms, options.gauss_std, options.lr_scale) == (2, 0.5, 4)
    with refused("always have a hard reset"):
        Model(read_sonata(files.simulation, cell_model="nest").network, Options(hard_reset=False))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("cells/b.json", {"V_th": 1}, ["b.json: `E_L` is missing"]),
        ("cells/b.json", CELL | {"g": "5"}, ["b.json: `g` must be a finite number"]),
        ("cells/b.json", CELL | {"C_m": 0}, ["b.json: `C_m` must be positive"]),
        ("cells/b.json", CELL | {"V_th": -80}, ["b.json: `V_th` must lie above"]),
        ("cells/b.json", CELL | {"asc_amps": [1, 2, 3]}, ["b.json: `asc_amps` must be 2"]),
        ("cells/b.json", CELL | {"tau_syn": []}, ["every `tau_syn`", "`tau_basis`"]),
        ("cells/b.json", CELL | {"v_reset": -60}, ["`v_reset`, which is probably `V_reset`"]),
        ("cells/b.json", CELL | {"I_e": 150}, ["b.json: it has `I_e`"]),
        ("synapses/inh.json", {"synapse_model": "tsodyks2"}, ["`tsodyks2`", "'synapse_models'"]),
        ("net/node_types.csv", PROCESSED, ["`model_processing` `mine`", "'cell_processors'"]),
        ("cells/b.json", CELL | {"V_reset": -45}, ["b.json: `V_reset` must lie below"]),
        ("cells/b.json", DATABASE_CELL | {"coeffs": {}}, ["b.json: `coeffs.th_inf` must be"]),
        ("cells/b.json", DATABASE_CELL | {"R_input": 0}, ["b.json: `R_input` must be positive"]),
        ("net/node_types.csv", NODE_TYPES.replace("virtual", "NULL"), ["lgn.h5", "`model_type`"]),
        ("synapses/inh.json", {}, ["inh.json", "receptors={'inh': 1}"]),
        ("synapses/inh.json", {"receptor_type": 0}, ["inh.json", "ports are 1 to 2"]),
        ("synapses/inh.json", {"basis_weights": [1, 0]}, ["inh.json", "need `tau_basis`"]),
        ("net/edge_types.csv", EDGE_TYPES.replace("3.0", "NULL"), ["edges.h5", "no `delay`"]),
        ("net/edge_types.csv", EDGE_TYPES.replace("3.0", "-3"), ["negative `delay`"]),
        ("net/edge_types.csv", EDGE_TYPES.replace("inh", "gone"), ["gone.json: No such file"]),
        ("net/node_types.csv", NODE_TYPES.replace("glif", "iaf"), ["no GLIF3 cells, only 3 of"]),
    ],
)
def test_a_bad_file_is_named(files, name, content, words):
    files.write(name, content)
    with refused(*words):
        read_sonata(files.circuit)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trainable": "lgn"}, "is a list"),
        ({"trainable": ["v1"]}, "the inputs are `lgn`"),
        ({"cell_model": "NEST"}, "`dpointnet` or `nest`"),
        ({"ignore": ["gaps"]}, "`gap_junctions`"),
        ({"nsyns": True}, "`multiply` or `ignore`"),
        ({"dt_ms": 0}, "`dt_ms`"),
        ({"receptors": {"exx": 1}}, "the synapses are `exc`, `inh`"),
        ({"receptors": {"exc": [1, 2, 3]}}, "must be 2 finite numbers"),
        ({"tau_basis": [1, -1]}, "positive times"),
    ],
)
def test_a_bad_option_is_named(files, options, cause):
    with refused(cause):
        read_sonata(files.circuit, **options)


@pytest.mark.parametrize("name", ["net", "net/nodes.h5"])
def test_a_folder_or_hdf5_file_is_no_config(files, name):
    with refused("name the circuit or simulation config"):
        read_sonata(files.folder / name)


def test_parameters_of_single_edges_are_refused(files):
    files.replace("net/edges.h5", "edges/v1_v1/1/dynamics_params/receptor_type", [2])
    with refused("edges.h5", "single edges (`receptor_type`)"):
        read_sonata(files.circuit)


def test_spikes_in_both_layouts_of_hdf5(files):
    ids, times_ms = [5, 5, 10, 10], np.array([0.3, 0.35, 0, 0.4])
    files.spikes("new.h5", "spikes/lgn", ids, times_ms / 1000, units="s")
    files.spikes("new.h5", "spikes/v1", [30], [0])
    files.spikes("old.h5", "spikes", ids, times_ms, "gids")
    assert counts(files, "new.h5", node_set="lgn") == counts(files, "old.h5") == COUNTS


@pytest.mark.parametrize(
    "table",
    [
        SPIKES,
        "\ufeff" + SPIKES.replace(" ", ";").replace(".", ",").replace("\n", "\r\n"),
        ",node_ids,timestamps\n0,5.0,0.3\n1,5.0,0.35\n2,10.0,0\n",
        "0.3 5\n0.35 5\n0 10\n",
    ],
)
def test_spikes_in_a_table(files, table):
    assert counts(files, files.write("spikes.csv", table).name, module="csv") == COUNTS


def test_times_in_float32_fall_in_their_own_steps(files):
    files.spikes("s.h5", "spikes/lgn", [5] * 100, [0] * 100)
    files.replace("s.h5", "spikes/lgn/timestamps", (np.arange(100) / 10).astype(np.float32))
    circuit = read_sonata(files.inputs(drive={"input_file": "s.h5"}), dt_ms=0.1)
    assert circuit.input_counts(100)["lgn"][:, 0, 1].tolist() == [1] * 100


@pytest.mark.parametrize(
    ("node_set", "totals"), [("all", [1, 2]), ([5], [0, 2]), ({"populations": ["lgn"]}, [1, 2])]
)
def test_node_sets_as_bmtk_writes_them(files, node_set, totals):
    files.write("spikes.csv", SPIKES)
    assert np.sum(counts(files, "spikes.csv", node_set=node_set), axis=0).tolist() == totals


def test_inputs_add_up_within_their_node_sets(files):
    files.nodes("silent", [0], [9])
    files.write("spikes.csv", SPIKES)
    files.write("sets.json", {"five": {"model_type": "virtual", "node_id": [5]}, "any": ["five"]})
    files.inputs(
        all={"input_file": "spikes.csv", "node_set": {"population": "lgn"}},
        some={"input_file": "spikes.csv", "node_set": "any"},
        off={"input_type": "current_clamp", "enabled": False},
    )
    files.edit("simulation.json", node_sets_file="sets.json")
    found = read_sonata(files.simulation).input_counts(1)
    assert {name: x.tolist() for name, x in found.items()} == {"lgn": [[[2, 4]]], "silent": [[[0]]]}


@pytest.mark.parametrize(
    ("table", "entry", "words"),
    [
        (SPIKES + "1 lgn 6\n", {}, ["spikes.csv", "`lgn` lacks: `6`"]),
        (SPIKES + "1 Lgn 5\n", {}, ["spikes.csv", "`Lgn`, which the circuit lacks"]),
        (SPIKES + "-1 lgn 5\n", {}, ["spikes.csv", "time is -1"]),
        (SPIKES.replace("lgn", "LGN"), {}, ["spikes of `LGN`, but none of `lgn`"]),
        ("gid spike-times\n5 1.5\n", {}, ["needs one column `timestamps`"]),
        (SPIKES, {"node_set": "tc"}, ["`inputs.drive.node_set`", "none of `all`, `v1`, `lgn`"]),
        (SPIKES, {"node_set": [[5], {"x": {"$gt": 1}}]}, ["`x`: {", "numbers or else words"]),
        (SPIKES, {"node_set": "v1"}, ["selects no virtual node"]),
        (SPIKES, {"module": "nwb"}, ["`inputs.drive.module` is `nwb`", "enabled"]),
    ],
)
def test_a_bad_input_is_named(files, table, entry, words):
    files.write("spikes.csv", table)
    with refused(*words):
        counts(files, "spikes.csv", **entry)


def test_input_counts_need_inputs_and_a_size_within_the_limit(files):
    circuit = read_sonata(files.circuit)
    with refused("read the simulation config"):
        circuit.input_counts(10)
    with refused("`steps` is a whole number from 1 to 1,073,741,823"):
        circuit.input_counts(2**30)
