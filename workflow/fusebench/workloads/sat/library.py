"""The arms that run spikefuse.sat."""

from typing import Any

import torch

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import Call
from fusebench.workloads.sat.formulas import clause_lists
from fusebench.workloads.sat.parameters import SEARCH_SECONDS, Parameters
from fusebench.workloads.sat.reference import RULES, formulas_of, start_walkers, walked
from spikefuse import sat
from spikefuse.runtime import Source


def prepare_one_core(inputs: Arrays, parameters: Parameters) -> Call:
    return _searching(inputs, parameters, device="cpu", threads=1)


def prepare_all_cores(inputs: Arrays, parameters: Parameters) -> Call:
    return _searching(inputs, parameters, device="cpu")


def prepare_per_flip(inputs: Arrays, parameters: Parameters, device: str) -> Call:
    return _walking(inputs, parameters, 1, device=device)


def prepare_fused(inputs: Arrays, parameters: Parameters, device: str) -> Call:
    is_auto = device == "cuda" and parameters.goal == "model"
    return _searching(inputs, parameters, device="auto" if is_auto else device)


def prepare_warm_gpu(inputs: Arrays, parameters: Parameters, head_start_seconds: float) -> Call:
    return _solving(inputs, parameters, head_start_seconds=head_start_seconds)


def kernels(device: str) -> list[Source]:
    """For 16-bit indices. A formula that needs wider ones compiles those in its first call."""
    return sat.kernel_sources(device, sat.Formula([[1]]))


def _searching(inputs: Arrays, parameters: Parameters, **options: Any) -> Call:
    if parameters.goal == "model":
        return _solving(inputs, parameters, **options)
    return _walking(inputs, parameters, parameters.flips, **options)


def _walking(inputs: Arrays, parameters: Parameters, per_launch: int, **options: Any) -> Call:
    (formula,) = formulas_of(inputs)

    def call() -> Arrays:
        walkers = start_walkers(formula, inputs, parameters, fused=True, **options)
        for _ in range(parameters.flips // per_launch):
            walkers.advance(per_launch)
        return walked(walkers)

    return call


def _solving(inputs: Arrays, parameters: Parameters, **options: Any) -> Call:
    """From lists of clauses, as a peer starts. Each call takes the same seeds, so that samples of
    different lengths hold the same work.
    """
    formulas, variables = clause_lists(inputs), inputs["variable_count"]
    options |= {"seconds": SEARCH_SECONDS, "rule": RULES[parameters.rule], "fused": True}

    def call() -> Arrays:
        models = [
            sat.solve(sat.Formula(clauses, variables), seed=seed, **options).assignment
            for seed, clauses in enumerate(formulas, parameters.seed)
        ]
        return {"assignments": torch.stack(models)}

    return call
