"""The goal `model` of the workload sat. test_catalogue.py has the goal `flips`."""

import importlib.util

import numpy as np
import pytest

from fusebench import InputError
from fusebench.api.arrays import to_host
from fusebench.api.binding import Scope
from fusebench.workloads.sat import WORKLOAD
from fusebench.workloads.sat.checks import are_right
from fusebench.workloads.sat.formulas import clause_lists, make_fixture
from fusebench.workloads.sat.parameters import Parameters
from fusebench.workloads.sat.reference import compute_reference
from spikefuse import sat

# One model, and the last variable is in no clause.
CNF = "p cnf 4 3\n1 0\n-1 -2 0\n2 -1 3 0\n"


def case(tmp_path, text=None, **given):
    files = {"formula": tmp_path / "f.cnf"} if text else {}
    if text:
        files["formula"].write_text(text)
        given["formula"] = "f.cnf"
    parameters = Parameters(goal="model", formulas=3, **given)
    return make_fixture(parameters, files), parameters


@pytest.mark.parametrize("name", ["one_core", "all_cores", "python_sat", "fused", "warm_gpu"])
@pytest.mark.parametrize(
    "given", [{"variables": 60}, {"variables": 12, "clause_length": 5}, {"text": CNF}]
)
def test_an_arm_and_the_reference_satisfy_every_formula(name, given, device, tmp_path):
    if name == "python_sat" and not importlib.util.find_spec("pysat"):
        pytest.skip("pysat is not installed")
    arm, (inputs, parameters) = WORKLOAD.arms[name], case(tmp_path, **given)
    scope = Scope(
        WORKLOAD, parameters.model_dump(), inputs, arm.options, inputs=inputs, device=device
    )
    found, expected = scope.evaluate(arm.prepare)(), compute_reference(inputs, parameters)
    formulas = clause_lists(inputs)
    assert len(set(map(str, formulas))) == 3
    for outputs in ({"assignments": to_host(found["assignments"])}, expected):
        assert are_right(inputs, outputs, expected, "model").all()
        for clauses, values in zip(formulas, outputs["assignments"], strict=True):
            assert all(any(values[abs(x) - 1] == (x > 0) for x in clause) for clause in clauses)


def test_the_check_names_the_formula_and_the_clause_that_is_false(tmp_path):
    inputs, parameters = case(tmp_path, CNF)
    right = compute_reference(inputs, parameters)
    wrong = {"assignments": right["assignments"].copy()}
    wrong["assignments"][2, abs(inputs["literals"][2, -1]) - 1] ^= True
    assert np.argwhere(~are_right(inputs, wrong, right, "model")).tolist() == [[2, 2]]
    assert are_right(inputs, right, right, "flips").all()
    assert not are_right(inputs, wrong, right, "flips").all()


def test_a_formula_without_a_model_is_refused(tmp_path, monkeypatch):
    solve = sat.solve
    monkeypatch.setattr(sat, "solve", lambda formula, **options: solve(formula, flips=9, **options))
    with pytest.raises(InputError, match="local search can satisfy"):
        compute_reference(*case(tmp_path, "p cnf 1 2\n1 0\n-1 0\n"))
