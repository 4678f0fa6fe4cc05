"""python-sat's complete solvers."""

import numpy as np
from pysat.solvers import Solver

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import Call
from fusebench.workloads.sat.formulas import clause_lists


def prepare_python_sat(inputs: Arrays, solver: str) -> Call:
    formulas, variables = clause_lists(inputs), inputs["variable_count"]

    def call() -> Arrays:
        literals = np.zeros((len(formulas), variables), np.int32)
        for row, clauses in zip(literals, formulas, strict=True):
            with Solver(solver, bootstrap_with=clauses) as search:
                model = search.get_model() if search.solve() else []
            row[: len(model)] = model  # in order, up to the last variable that it has seen
        return {"assignments": literals > 0}

    return call
