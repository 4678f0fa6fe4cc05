"""The second inputs, the larger ones and the neighbouring size."""

import numpy as np
import pytest
from tests.support.stages import settled

from fusebench import Gate, InputError
from fusebench.api.stored import Stored

RANDOM = np.random.default_rng(0).standard_normal((6, 20), np.float32)


def seeded(rows=6, columns=20, seed=0):
    return {"x": np.random.default_rng(seed).standard_normal((rows, columns), np.float32)}


def test_the_seed_comes_from_the_system_and_can_be_replayed(tmp_path):
    runs = [
        settled(tmp_path / str(run), seeded, np.exp, {"seed": 0}, check_seed=None)
        for run in range(3)
    ]
    seeds = [run.criteria.check_seed for run in runs]
    assert len(set(seeds)) > 1 and min(seeds) >= 10_000
    np.testing.assert_array_equal(runs[0].second["x"], seeded(seed=seeds[0])["x"])


def test_a_redraw_gets_that_seed(tmp_path):
    found = settled(tmp_path, seeded, np.exp, {"seed": 0}, redraw=lambda seed: seeded(seed=seed))
    np.testing.assert_array_equal(found.second["x"], seeded(seed=12345)["x"])


def test_floating_inputs_are_scaled_and_structure_is_left_alone(tmp_path):
    structure = {"offsets": np.array([0, 2, 3]), "order": np.array([2, 0, 1]), "mask": np.eye(3)[0]}
    inputs = {"ones": np.ones(3), "zeros": np.zeros(3), "ramp": np.arange(3.0), **structure}
    found = settled(tmp_path, lambda: inputs, lambda ones, zeros, ramp: ones * ramp + zeros)
    assert found.criteria.not_redrawn == list(structure)  # which the reference does not need
    assert len({*found.second["ones"]}) == len({*found.second["zeros"]}) == 3
    assert 0.6 <= found.second["ramp"][1] == found.second["ramp"][2] / 2 <= 0.8


@pytest.mark.parametrize(
    ("values", "reference"),
    [
        (RANDOM, lambda x: x / np.sqrt((x * x).mean(1, keepdims=True))),  # unmoved by a factor
        (RANDOM, lambda x: x.argmax(1)),
        (np.arange(100), np.cumsum),
        (np.arange(100), np.sum),  # unmoved by another order
        (np.arange(100) % 7 == 0, np.cumsum),
    ],
)
def test_inputs_are_changed_until_the_reference_moves(tmp_path, values, reference):
    found = settled(tmp_path, lambda: {"x": values}, lambda x: reference(x))
    assert found.criteria.redraw_shows and found.second["x"].dtype == values.dtype


@pytest.mark.parametrize("seed", range(8))
def test_another_right_answer_does_not_count_as_a_change(tmp_path, seed):
    def is_largest(x, outputs):
        return x[outputs["output"]] == x.max()

    x, gate = np.arange(100) // 4, Gate(checks={"output": is_largest})
    found = settled(tmp_path, lambda: {"x": x}, lambda x: x.argmax(), check_seed=seed, gate=gate)
    assert found.criteria.redraw_shows and found.second["x"][x.argmax()] < found.second["x"].max()


def test_sorted_whole_numbers_stay_sorted_and_keep_their_ends(tmp_path):
    second = settled(tmp_path, lambda: {"x": np.arange(100)}, lambda x: np.diff(x)).second["x"]
    assert (np.diff(second) >= 0).all() and (second[0], second[-1]) == (0, 99)


@pytest.mark.parametrize("seed", range(8))
def test_distributions_and_floating_masks_stay_what_they_are(tmp_path, seed):
    inputs = {"p": np.random.default_rng(0).dirichlet(np.ones(20), 6), "key_mask": np.ones(20)}
    found = settled(
        tmp_path,
        lambda: inputs | {"x": RANDOM},
        lambda p, key_mask, x: 100 + (p * key_mask * x).sum(),
        check_seed=seed,
    )
    np.testing.assert_allclose(found.second["p"].sum(1), 1)
    assert (found.second["p"] != inputs["p"]).any() and (found.second["key_mask"] == 1).all()
    assert set(Stored(tmp_path / "out/inputs/altered-0")["key_mask"]) == {0, 1}


def test_a_workload_can_say_that_a_weak_reference_is_meant(tmp_path):
    def reference(x):
        return np.where(np.arange(20) < 15, np.nan, 1.0)

    refused = settled(tmp_path / "a", seeded, reference).criteria
    assert (refused.mostly_nan, refused.redraw_shows, refused.redraw_waived) == (["output"], 0, 0)
    meant = settled(
        tmp_path / "b", seeded, reference, redraw=lambda: {}, gate=Gate(mostly_nan=["output"])
    )
    assert meant.criteria.mostly_nan == [] and meant.criteria.redraw_waived


@pytest.mark.parametrize(
    ("domain", "factor"), [({}, 100), ({"x": (-40, 30)}, 10), ({"x": (-4, 3)}, 0)]
)
def test_extreme_inputs_keep_to_the_domain(tmp_path, domain, factor):
    x = np.array([-2, 1, 3], np.float32)
    found = settled(tmp_path, lambda: {"x": x}, np.square, domain=domain)
    assert ("large" in found.criteria.stresses) == bool(factor)
    for name in found.criteria.stresses:
        low, high = domain.get("x", (-np.inf, np.inf))
        values = Stored(tmp_path / "out/inputs" / name)["x"]
        assert low <= values.min() and values.max() <= high
        assert name != "large" or np.allclose(values, factor * x)


@pytest.mark.parametrize(("domain", "shows"), [({}, True), ({"x": (0, 1)}, False)])
def test_an_input_of_which_only_a_trace_arrives_is_amplified(tmp_path, domain, shows):
    x = np.random.default_rng(0).random(64, np.float32)
    found = settled(tmp_path, lambda: {"x": x}, lambda x: 1 + 1e-7 * x, domain=domain)
    assert found.criteria.redraw_shows == shows and found.second["x"].max() <= 16**5


def test_larger_inputs_count_only_where_the_reference_holds_in_float32(tmp_path):
    x = np.array([0.1, 2], np.float32)
    settled(tmp_path, lambda: {"x": x}, lambda x: np.log1p(np.exp(x)))
    np.testing.assert_allclose(Stored(tmp_path / "out/large")["output"], [10, np.nan], 1e-5)


@pytest.mark.parametrize(
    ("multiples", "changed"),
    [
        ({}, {"rows": 5, "columns": 19}),
        ({"columns": 4}, {"rows": 5, "columns": 16}),
        ({"columns": 20, "rows": 0}, {"columns": 40}),
    ],
)
def test_the_neighbouring_size_keeps_to_the_multiples(tmp_path, multiples, changed):
    sizes = {"rows": 6, "columns": 20, "seed": 6}
    found = settled(tmp_path, seeded, np.exp, sizes, multiples=multiples)
    assert found.criteria.stresses["neighbour"] == changed


def test_what_no_draw_changes_gets_other_values_for_a_finding(tmp_path):
    fixed = {"alpha": 1.0, "steps": 3, "total": np.zeros(20), "keep": np.ones(20, bool)}
    found = settled(
        tmp_path,
        lambda seed=0: seeded(seed=seed) | fixed,
        lambda x, alpha, total, keep: total + alpha * x * keep,
        {"seed": 0},
        in_place=["total"],
    )
    assert found.criteria.stresses["fixed"] == {"alpha": 0.75, "total": None}
    assert Stored(tmp_path / "out/inputs/fixed")["total"].all()
    assert Stored(tmp_path / "out/inputs/altered-0")["keep"].sum() == 18


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "values",
    [
        np.zeros((6, 20), bool),
        np.ones((6, 20), np.int64),
        np.full((6, 1), 20),
        np.array(20),
        np.arange(20),
        np.tril(np.ones((6, 20), np.float32)),
        np.triu(np.full((6, 20), -np.inf, np.float32), 1),
        np.triu(np.full((6, 20), -1e9, np.float32), 1),
    ],
)
def test_every_mask_and_index_gets_values_that_move_the_reference(tmp_path, values, seed):
    found = settled(
        tmp_path,
        lambda seed=0: seeded(seed=seed) | {"m": values},
        lambda x, m: x * np.exp(m / 20),
        {"seed": 0},
        check_seed=seed + 1,
    )
    (altered,) = found.reference.altered.values()
    assert (altered.inputs, altered.matters, found.criteria.not_redrawn) == (["m"], True, [])


def test_a_reference_that_never_ends_on_such_values_is_given_up(tmp_path, monkeypatch):
    def depths(x, parents):
        while (parents != np.arange(20)[::-1]).any():
            pass
        return x + parents

    monkeypatch.setattr("fusebench.gate.runner._PATIENCE_SECONDS", 0.05)
    inputs = {"parents": np.arange(20)[::-1]}
    found = settled(tmp_path, lambda seed=0: seeded(seed=seed) | inputs, depths, {"seed": 0})
    assert (found.reference.altered, found.criteria.not_redrawn) == ({}, ["parents"])


@pytest.mark.parametrize(("fixture", "count"), [(seeded, 12), (lambda: {"x": RANDOM}, 0)])
def test_further_draws_are_made_if_the_fixture_varies(tmp_path, fixture, count):
    found = settled(tmp_path, fixture, np.exp, {"seed": 0})
    draws = found.reference.gate_inputs({}, found.draw_unseen()).draws
    assert len({Stored(folder)["x"].tobytes() for folder in draws}) == count


def test_a_size_that_the_reference_refuses_is_left_as_it_is(tmp_path):
    found = settled(tmp_path, seeded, lambda x: x.reshape(-1, 4) + 1, {"rows": 6, "columns": 20})
    assert found.criteria.stresses["neighbour"] == {"rows": 5}


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda outputs: True, "accepts all zeros and all ones"),
        (lambda outputs: outputs["output"] < 0, "the reference's own `output` does not pass"),
        (lambda outputs: outputs["output"], "gave float64, not booleans"),
    ],
)
def test_a_check_function_must_accept_the_reference_and_be_able_to_fail(tmp_path, check, message):
    with pytest.raises(InputError, match=message):
        settled(tmp_path, seeded, np.exp, gate=Gate(checks={"output": check}))
