"""Distinct (target, type) pairs. The spike gradient projects each once, for all of its edges."""

from dataclasses import dataclass

import torch
from torch import Tensor

from spikefuse.currents.connectivity import Csr, run_offsets


def number_pairs(csr: Csr, columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pairs' words, the pair of each CSR slot, and the source group of each column.

    Pairs are sorted by source group and then target. Where the type follows from the two cell
    classes, a group is a source class, and a column reaches only its own group's pairs.
    `columns` holds each slot's column, and must not be empty.
    """
    words, pairs = csr.words.long().unique(return_inverse=True)
    _, pair_types = csr.unpack(words)
    types = pair_types[pairs]
    # Types that meet in a column join one group. Any grouping is correct, so two sweeps do.
    type_groups = torch.arange(int(pair_types.max()) + 1, device=words.device)
    for _sweep in range(2):
        column_groups = words.new_zeros(len(csr.offsets) - 1)
        column_groups.scatter_reduce_(0, columns, type_groups[types], "amin", include_self=False)
        type_groups.scatter_reduce_(0, types, column_groups[columns], "amin")
    order = type_groups[pair_types].argsort(stable=True)
    return words[order], order.argsort()[pairs], column_groups


@dataclass(frozen=True)
class PairRows:
    """The edge order of currents.cpp: columns by source group, so that one group's pairs stay in
    cache, and then by degree, so that the processor predicts where a row ends."""

    pair_words: Tensor  # [pairs]; a pair that several groups reach is listed for each
    group_pairs: Tensor  # [groups + 1]: first pair of each group
    group_rows: Tensor  # [groups + 1]: first row of each group
    offsets: Tensor  # [columns + 1]: first edge of each row
    edge_pairs: Tensor  # [edges]: each edge's pair within its group
    column_rows: Tensor  # [columns]
    most_pairs: int  # in one group

    def positions(self, csr: Csr) -> Tensor:
        """Where each CSR slot's edge lies in this order."""
        return _positions(csr, self.offsets.long(), self.column_rows.long())


def build_pair_rows(csr: Csr) -> PairRows:
    columns = csr.slot_columns()
    words, pairs, groups = number_pairs(csr, columns)
    _, groups, group_sizes = groups.unique(return_inverse=True, return_counts=True)
    keys, pairs = (groups[columns] * len(words) + pairs).unique(return_inverse=True)
    group_pairs = run_offsets(torch.bincount(keys // len(words), minlength=len(group_sizes)))
    pairs -= group_pairs[groups[columns]]

    degrees = csr.offsets.long().diff()
    order = degrees.argsort(stable=True, descending=True)
    order = order[groups[order].argsort(stable=True)]
    offsets, column_rows = run_offsets(degrees[order]), order.argsort()
    edge_pairs = torch.empty_like(pairs).index_copy_(
        0, _positions(csr, offsets, column_rows), pairs
    )
    index = csr.words.dtype
    return PairRows(
        pair_words=words[keys % len(words)].to(index),
        group_pairs=group_pairs,
        group_rows=run_offsets(group_sizes),
        offsets=offsets.to(index),
        edge_pairs=edge_pairs.to(index),
        column_rows=column_rows.to(index),
        most_pairs=int(group_pairs.diff().max()),
    )


def _positions(csr: Csr, offsets: Tensor, column_rows: Tensor) -> Tensor:
    shifts = offsets[column_rows] - csr.offsets.long()[:-1]
    return torch.arange(len(csr.words), device=shifts.device) + shifts[csr.slot_columns()]
