"""What every arm must return."""

from typing import Any

import numpy as np
import torch

from fusebench import InputError
from fusebench.api.workload import Arrays
from fusebench.workloads.sat.formulas import clause_lists, planted
from fusebench.workloads.sat.parameters import SEARCH_SECONDS, Parameters
from spikefuse import sat

RULES: dict[str, sat.ProbSat | sat.WalkSat] = {"probsat": sat.ProbSat(), "walksat": sat.WalkSat()}


def redraw(parameters: Parameters, seed: int) -> Arrays:
    """A model satisfies the same clauses whatever the seed."""
    return {"walk_seed": np.array([seed])} if parameters.goal == "flips" else {}


def compute_reference(inputs: Arrays, parameters: Parameters) -> Arrays:
    if parameters.goal == "flips":
        walkers = start_walkers(formulas_of(inputs)[0], inputs, parameters, fused=False)
        walkers.advance(parameters.flips)
        return walked(walkers)
    if parameters.formula is None:
        return {"assignments": np.array([model for _, model in planted(parameters)])}
    return {"assignments": np.array([_any_model(x) for x in formulas_of(inputs)])}


def formulas_of(inputs: Arrays) -> list[sat.Formula]:
    return [sat.Formula(x, inputs["variable_count"]) for x in clause_lists(inputs)]


def start_walkers(
    formula: sat.Formula, inputs: Arrays, parameters: Parameters, **options: Any
) -> sat.Walkers:
    seed, rule = int(inputs["walk_seed"][0]), RULES[parameters.rule]
    return sat.Walkers(
        formula, parameters.walkers, seed=seed, rule=rule, keep_going=True, **options
    )


def walked(walkers: sat.Walkers) -> Arrays:
    """The counts are one field, since any one of them may rightly be all zeros."""
    counts = [walkers.flips, walkers.false_clauses, walkers.fewest_false, walkers.models]
    return {"assignments": walkers.assignments, "counts": torch.stack(counts, dim=1)}


def _any_model(formula: sat.Formula) -> Any:
    """It only shows the gate that its check can be passed, and is checked as an arm's is."""
    solution = sat.solve(formula, seconds=SEARCH_SECONDS, device="cpu")
    if not solution.satisfied:
        raise InputError("the goal `model` needs a formula that local search can satisfy")
    return solution.assignment.numpy()
