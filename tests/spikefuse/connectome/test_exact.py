import json

import numpy as np
import pytest
from tests.support.brains import random_case, random_network, write_case
from tests.support.networks import PUBLIC, needs_public_data

from spikefuse.cli import main
from spikefuse.connectome import Connectome, Experiment, Model, Simulation
from spikefuse.connectome.exact import diagnose

PRECISIONS = ["float32", "float64"]
BRIANS_COEFFICIENTS = {
    "float32": "0x1.f5dc9ap-1 -0x1.0ff344p-12 0x1.439cc6p-8 0x1.fd7246p-1",
    "float64": "0x1.f5dc99badec5bp-1 -0x1.0ff306a505980p-12 0x1.439cce9a65d5bp-8 "
    "0x1.fd7246927d28bp-1",
}


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_coefficients_are_brians(precision):
    expected = [float.fromhex(x) for x in BRIANS_COEFFICIENTS[precision].split()]
    assert list(map(float, Model().coefficients(precision)[:4])) == expected


@needs_public_data
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    ("name", "counts"), [("motifs-24", (16, 19, 15, 13)), ("mixed-96", (577, 10_598, 9_260, 391))]
)
def test_stored_cases_equal_brian_in_every_bit(tmp_path, name, counts, precision, device):
    case, out = PUBLIC / "lif-cases" / name, tmp_path / "out"
    options = ["--precision", precision, "--device", device, "--out", str(out)]
    assert main(["diagnose", str(case), *options]) == 0
    state, expected = np.load(out / "state.npz"), np.load(case / "expected.npz")
    for field in ("step", "neuron_idx", "v", "g"):
        assert state[field].tobytes() == expected[f"{field}_{precision}"].tobytes(), field
    metrics = json.loads((out / "metrics.json").read_text())
    keys = ("total_spikes", "arriving_edges", "accepted_arriving_edges", "accepted_requests")
    assert tuple(metrics[key] for key in keys) == counts
    used = list(metrics["coefficients_effective_dtype"].values())
    assert used == expected[f"coefficients_{precision}"].tolist()


def test_events_of_a_case_with_known_answers(tmp_path, device):
    spec, arrays = random_case(0, cells=3, edges=4, steps=30)
    requests = np.zeros((30, 3), np.uint8)
    requests[[0, 21, 22], 0] = requests[18, 1] = 1
    arrays |= {
        "nodes": np.int32([7, 3, 5]),
        "src": np.int32([0, 0, 0, 1]),
        "dst": np.int32([2, 1, 2, 0]),
        "requests": requests,
        "external_mv": np.zeros((30, 3)),
        "initial_v_mv": np.full(3, -52.0),
        "initial_g_mv": np.zeros(3),
    }
    case = write_case(tmp_path / "case", spec, arrays)
    diagnose(case, tmp_path / "out", "float64", device=device, weights=[1e-3, 1, 2e-3, 1])
    state = np.load(tmp_path / "out/state.npz")
    assert (state["step"].tolist(), state["neuron_idx"].tolist()) == ([0, 18, 22], [7, 3, 7])
    assert (state["ref"].tolist(), state["counts"].tolist()) == ([15, 11, 0], [2, 1, 0])
    assert np.argwhere(state["request_rejected"]).tolist() == [[21, 0]]
    assert state["history"][17:19, 1].tolist() == [[0, 0, 0], [0, 0, 3e-3]]
    order = np.load(tmp_path / "out/arrival-order.npz")
    assert {name: (x.dtype.name, x.tolist()) for name, x in order.items()} == {
        "step": ("int32", [18, 18, 18]),
        "edge_index": ("int64", [1, 0, 2]),
        "edge_id": ("int64", [3, 0, 6]),
        "target_local": ("int32", [1, 2, 2]),
        "accepted": ("uint8", [0, 1, 1]),
    }


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("cells", "edges", "steps"), [(1, 0, 1), (33, 900, 300), (511, 9000, 60)])
def test_a_gpu_writes_the_cpus_bytes(tmp_path, gpu, precision, cells, edges, steps):
    spec, arrays = random_case(3, cells, edges, steps)
    arrays["initial_g_mv"][0] = 1e-37  # subnormal volts in float32
    columns_first = {name: np.asfortranarray(x) for name, x in arrays.items()}
    case = write_case(tmp_path / "case", spec, columns_first)
    ours, theirs = (diagnose(case, tmp_path / x, precision, device=x) for x in (gpu, "cpu"))
    for name in ("state.npz", "arrival-order.npz"):
        found, expected = (
            {key: (x.dtype, x.tobytes()) for key, x in np.load(tmp_path / folder / name).items()}
            for folder in (gpu, "cpu")
        )
        assert found == expected
    assert ours.keys() == theirs.keys() and (ours["device"], theirs["gpu"]) == ("cuda:0", None)
    assert [*ours["build"]["sources"]] == ["stepper.cu"]


@pytest.mark.pooled
def test_a_gpu_reports_its_memory(tmp_path, gpu):
    case = write_case(tmp_path / "case", *random_case(3, 33, 900, 300))
    ours = diagnose(case, tmp_path / "out", "float32", device=gpu)
    assert ours["peak_reserved_vram_bytes"] >= ours["peak_allocated_vram_bytes"] > 33 * 300


@pytest.mark.parametrize(("precision", "atol"), [("float32", 1e-6), ("float64", 1e-15)])
def test_integer_arrivals_give_the_spikes_of_exact_mode(tmp_path, precision, atol):
    """Driven cells that get no input are replayed as requests, with edges only away from them."""
    cells, driven, steps = 200, 20, 2000
    network = random_network(cells)
    network.weights[network.targets < driven] = 0
    brain, drive = Connectome(network), Experiment(activate=range(driven), rate_hz=30)
    for seed in range(100):  # a request, unlike a kick, is lost within 22 steps of a spike
        sources = Simulation(brain, drive, seed=seed).run(steps * 1e-4)
        kicked = sources.neuron < driven
        times = np.sort(sources.neuron[kicked] * 10_000 + sources.step[kicked])
        if np.diff(times).min() >= 22:
            break
    plain = Simulation(brain, drive, seed=seed, precision=precision, fused=False)
    spikes = plain.run(steps * 1e-4)
    spec, arrays = random_case(0, cells, len(brain.targets), steps)
    spec["model"] |= {"threshold_mv": -45, "reset_potential_mv": -52, "resting_potential_mv": -52}
    arrays["requests"][:] = arrays["external_mv"][:] = arrays["initial_g_mv"][:] = 0
    arrays["requests"][times % 10_000, times // 10_000] = 1
    arrays["initial_v_mv"][:] = -52
    arrays["src"] = np.repeat(np.arange(cells, dtype=np.int32), np.diff(brain.starts))
    arrays |= {"dst": brain.targets, "signed_raw": brain.counts.astype(np.int64)}
    arrays["nodes"] = np.arange(cells, dtype=np.int32)
    diagnose(write_case(tmp_path / "case", spec, arrays), tmp_path / "out", precision, device="cpu")
    state = np.load(tmp_path / "out/state.npz")
    assert len(spikes) > 3 * len(times)
    assert np.array_equal([state["step"], state["neuron_idx"]], [spikes.step, spikes.neuron])
    for name in ("v", "g"):
        ours = getattr(plain, name)[0, 0, driven:]
        np.testing.assert_allclose(ours, state[name][driven:], rtol=0, atol=atol)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("steps", float, "`steps` is a whole number"),
        ("dt_ms", lambda x: 0, "above 0"),
        ("dt_ms", lambda x: 1e-320, "`duration_ms` must be"),
        ("duration_ms", lambda x: x + 0.1, "`duration_ms` must be 600 steps"),
        ("model", lambda x: x | {"refractory_ms": 2.1}, "must be 22 steps"),
        ("model", lambda x: x | {"threshold_mv": np.nan}, "finite"),
        ("model", lambda x: x | {"w_syn_mv_per_anatomical_synapse": 0.27}, "must be 0.275"),
        ("model", lambda x: [], "is missing"),
        ("nodes", lambda x: x.astype(np.int64), "must be int32"),
        ("nodes", lambda x: changed(x, 0, x[1]), "a value twice"),
        ("edge_id", lambda x: x[::-1], "must be sorted"),
        ("src", lambda x: x[::-1], "must be sorted"),
        ("dst", lambda x: changed(x, 5, 40), "from 0 to 39"),
        ("requests", lambda x: 2 * x, "from 0 to 1"),
        ("requests", lambda x: x[1:], "must be uint8"),
        ("external_mv", lambda x: changed(x, (3, 3), 1e50), "finite in float32"),
        ("initial_g_mv", lambda x: x.astype(object), "pickle"),
        ("weights", lambda x: np.ones(3), "one for each edge"),
        ("coefficients", lambda x: {"gd": 1}, "by name"),
        (
            "coefficients",
            lambda x: dict.fromkeys(["gd", "c0", "cg", "cv", "threshold", "reset", "seed_volt"], 1),
            "`threshold` is not the case's",
        ),
    ],
)
def test_a_broken_rule_is_refused_before_anything_is_written(tmp_path, key, change, cause):
    (spec, arrays), options = random_case(0), {}
    holder = spec if key in spec else arrays if key in arrays else options
    holder[key] = change(holder.get(key))
    with pytest.raises(ValueError, match=cause):
        diagnose(
            write_case(tmp_path / "case", spec, arrays), tmp_path / "out", "float32", **options
        )
    assert not (tmp_path / "out").exists()


def test_the_smallest_case_runs_and_its_folder_is_never_reused(tmp_path):
    case = write_case(tmp_path / "case", *random_case(0, cells=1, edges=0, steps=1))
    assert diagnose(case, tmp_path / "out", "float32")["arriving_edges"] == 0
    with pytest.raises(ValueError, match="must be a new folder"):
        diagnose(case, tmp_path / "out", "float32")
    with pytest.raises(ValueError, match="1 to 511 cells"):
        diagnose(write_case(tmp_path / "big", *random_case(0, 512)), tmp_path / "new", "float32")


def test_a_state_that_overflows_leaves_all_four_files(tmp_path, capsys):
    spec, arrays = random_case(0)
    arrays["external_mv"][5:, 2] = -3e41
    case, out = write_case(tmp_path / "case", spec, arrays), tmp_path / "out"
    assert main(["diagnose", str(case), "--precision", "float32", "--out", str(out)]) == 1
    assert f"cell {arrays['nodes'][2]} is not finite" in capsys.readouterr().err
    assert len(list(out.iterdir())) == 4
    assert json.loads((out / "metrics.json").read_text())["all_finite"] is False
    assert json.loads((out / "error.json").read_text())["type"] == "FloatingPointError"
