"""Which clauses hold, straight from the formula as it was given. No search code takes part."""

import torch
from torch import Tensor

from spikefuse.arguments import require_instance
from spikefuse.errors import InputError
from spikefuse.sat.formula import Formula
from spikefuse.tensors import require_tensor


def true_clauses(formula: Formula, assignments: Tensor) -> Tensor:
    """bool [..., clauses] for bool or uint8 [..., variables], on their device."""
    require_instance("formula", formula, Formula)
    require_tensor("assignments", assignments, (torch.bool, torch.uint8))
    if assignments.shape[-1:] != (formula.variables,):
        shape = list(assignments.shape)
        raise InputError(f"`assignments` must have shape [..., {formula.variables}], not {shape}")
    literals, starts = (
        torch.tensor(x, device=assignments.device) for x in (formula.literals, formula.starts)
    )
    holds = assignments.bool().index_select(-1, literals.abs() - 1) == (literals > 0)
    so_far = torch.nn.functional.pad(holds.cumsum(-1, dtype=torch.int32), (1, 0))
    return so_far.index_select(-1, starts).diff() > 0


def false_clauses(formula: Formula, assignments: Tensor) -> Tensor:
    """Their number, for each assignment; 0 marks a model."""
    return (~true_clauses(formula, assignments)).sum(-1)
