"""The formulas of a case, as rows of literals that share the clauses' `starts`."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.workload import Arrays
from fusebench.workloads.sat.parameters import Parameters
from spikefuse import sat

Clauses = list[list[int]]


def make_fixture(parameters: Parameters, files: Mapping[str, Path]) -> Arrays:
    random = np.random.default_rng(parameters.seed)
    if "formula" in files:
        given = sat.read_dimacs(files["formula"])
        variables, starts = given.variables, given.starts
        rows = [given.literals, *(_renamed(given, random) for _ in range(parameters.searches - 1))]
    else:
        variables = parameters.drawn_variables
        starts = parameters.drawn_length * np.arange(parameters.drawn_clauses + 1)
        rows = [literals for literals, _ in planted(parameters)]
    return {
        "literals": np.array(rows if parameters.goal == "model" else rows[0], np.int32),
        "starts": starts,
        "variable_count": variables,
        "walk_seed": np.array([parameters.seed]),
    }


def clause_lists(inputs: Arrays) -> list[Clauses]:
    bounds = list(pairwise(inputs["starts"].tolist()))
    rows = np.atleast_2d(inputs["literals"]).tolist()
    return [[row[start:stop] for start, stop in bounds] for row in rows]


def planted(parameters: Parameters) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_]]]:
    """Random formulas, each with a model. Its opposite is one too, so no sign gives it away."""
    random, variables = np.random.default_rng(parameters.seed), parameters.drawn_variables
    clauses, length = parameters.drawn_clauses, parameters.drawn_length
    for _ in range(parameters.searches):
        hidden = random.choice([-1, 1], variables)
        chosen = np.stack([random.choice(variables, length, replace=False) for _ in range(clauses)])
        agrees = 2 * (random.integers(1, 2**length - 1, (clauses, 1)) >> np.arange(length) & 1) - 1
        yield ((chosen + 1) * hidden[chosen] * agrees).ravel(), hidden > 0


def _renamed(formula: sat.Formula, random: np.random.Generator) -> NDArray[Any]:
    """The same problem with other names and signs, which changes a deterministic solver's luck."""
    names = (1 + random.permutation(formula.variables)) * random.choice([-1, 1], formula.variables)
    renamed: NDArray[Any] = names[np.abs(formula.literals) - 1] * np.sign(formula.literals)
    return renamed
