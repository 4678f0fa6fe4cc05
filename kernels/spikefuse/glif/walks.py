"""How the kernels of pathway.h share out the edges of the pathways, and their arguments."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from spikefuse.currents import Connectivity
from spikefuse.glif.history import History
from spikefuse.glif.kernels import Kernels
from spikefuse.glif.tape import Tape
from spikefuse.glif.wiring import Wiring
from spikefuse.runtime import struct_packer

# As in walk.cuh.
_LONGEST_SPAN = 1024
_LONGEST_ROW = 128

_BLOCKS_PER_MULTIPROCESSOR = 4  # of each pathway, if it has the rows

_HEADER = Path(__file__).with_name("pathway.h")
_Pathway = struct_packer(_HEADER, "Pathway")
_Pathways = struct_packer(_HEADER, "Pathways")


class Walk(NamedTuple):
    """The pathways of one launch."""

    number: int  # of one of them; all have the same module
    blocks: int  # for each step
    pathways: bytes  # `Pathways` of pathway.h


def walks(
    wiring: Wiring, kernels: Kernels, history: History, tape: Tape, by_slot: Mapping[int, Tensor]
) -> Iterator[Walk]:
    """`by_slot` has the weights, or their gradients, of each pathway to visit, in CSR order."""
    batch = len(tape.fired)

    def packed(number: int) -> tuple[bytes, int]:
        pathway, counts = wiring.pathways[number], tape.counts[number - 1] if number else None
        offsets, row_columns = pathway.csr.offsets, None
        if kernels.multiprocessors:
            offsets, row_columns = pathway.derived("glif rows", lambda: _short_rows(pathway))
        rows, wanted = len(offsets) - 1, _BLOCKS_PER_MULTIPROCESSOR * kernels.multiprocessors
        span = min(_LONGEST_SPAN, -(-rows * batch // max(1, wanted)))
        blocks = -(-rows // span)
        are_bytes = counts is not None and not counts.is_floating_point()
        return _Pathway(
            offsets=offsets,
            words=pathway.csr.words,
            row_columns=row_columns,
            type_bits=pathway.csr.type_bits,
            rows=rows,
            columns=pathway.column_count,
            span=span,
            blocks=blocks,
            counts=None if are_bytes else counts,
            byte_counts=counts if are_bytes else None,
            fired=None if number else tape.fired,
            row_bits=history.row_bits,
            first_bit=history.window(0),
            by_slot=by_slot[number],
        ), blocks

    wired = [number for number, values in by_slot.items() if len(values)]
    for index_dtype in (torch.uint32, torch.int64):
        numbers = [x for x in wired if wiring.pathways[x].index_dtype == index_dtype]
        for start in range(0, len(numbers), 3):
            structs, blocks = zip(*map(packed, numbers[start : start + 3]), strict=True)
            first, second, third = (*structs, *[bytes(len(structs[0]))] * 2)[:3]
            pathways = _Pathways(
                first=first, second=second, third=third, batch=batch, neurons=wiring.neurons
            )
            yield Walk(numbers[start], batch * sum(blocks), pathways)


def _short_rows(pathway: Connectivity) -> tuple[Tensor, Tensor]:
    """The offsets and the columns of rows that a warp can visit at once. None is empty."""
    offsets = pathway.csr.offsets.long()
    counts = -(-offsets.diff() // _LONGEST_ROW)
    columns = torch.repeat_interleave(counts)
    places = torch.arange(len(columns), device=counts.device) - (counts.cumsum(0) - counts)[columns]
    offsets = torch.cat([offsets[columns] + places * _LONGEST_ROW, offsets[-1:]])
    return offsets.to(pathway.index_dtype), columns.to(pathway.index_dtype)
