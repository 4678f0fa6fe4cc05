"""The CPU's team, on plain buffers: a few operations on tensors outlast an easy search."""

import functools
from array import array
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from spikefuse import runtime
from spikefuse.sat.formula import Formula
from spikefuse.sat.fused import pack_job, rule_fields, walk_source
from spikefuse.sat.layout import is_wide, layout
from spikefuse.sat.options import Options
from spikefuse.sat.teams import Standing, flip_ns
from spikefuse.stepping.memory import require_memory

# On a small formula, one walker first tries for under a millisecond. Other threads may take as long
# to wake, and on a busy machine ten times as long.
ALONE_FLIPS, _SMALL_CLAUSES = 2**14, 2**11

_pack_lists = runtime.struct_packer(Path(__file__).with_name("lists.h"), "ListsJob")
_pack_answer = runtime.struct_packer(Path(__file__).with_name("host.h"), "Answer")
_CPU = torch.device("cpu")
_INT, _LONG, _BYTE = array("i", [0]), array("q", [0]), array("b", [0])


class HostTeam:
    """Raises a `KernelError` if walk.cpp does not load."""

    device = "cpu"

    def __init__(self, formula: Formula, count: int | None, limit: int, options: Options) -> None:
        variables, room, literals = formula.variables, len(formula), formula.literal_count
        module = runtime.load_cpu(walk_source("walk.cpp", is_wide(variables, room)))
        make_lists, self._search, self._answer = _kernels(module)
        self._formula, self._options, self._count = formula, options, count or options.threads
        tries_alone = count is None and room <= _SMALL_CLAUSES
        self._alone_flips = min(ALONE_FLIPS, limit) if tries_alone else 0
        self.batches = -(-self._count // options.threads)
        self.flip_ns = self.batches * flip_ns(formula, "cpu")

        self._layout = layout(variables, room)
        require_memory("the walkers' state", size_bytes := self._count * self._layout.state_bytes)
        self._states, self._results = _LONG * (size_bytes // 8), _LONG * 4
        self._lists = _INT * (room + 2 * literals + 2 * variables + 2)
        self._starts_at = self._lists.buffer_info()[0]
        self._literals_at = self._starts_at + 4 * (room + 1)
        self._occurrences_at = self._literals_at + 4 * literals
        self._offsets_at = self._occurrences_at + 4 * literals
        make_lists(
            _pack_lists(
                numbers=formula.address(),
                length=room + literals,
                variables=variables,
                clause_starts=self._starts_at,
                literals=self._literals_at,
                occurrence_starts=self._offsets_at,
                occurrences=self._occurrences_at,
                counts=self._results.buffer_info()[0],
            )
        )
        self._clauses, self._longest, _, _ = self._results

    def advance(self, until: int) -> None:
        if self._alone_flips:
            self._run(1, self._alone_flips)
            self._alone_flips = 0
            if not self._results[0]:
                return
        self._run(self._count, until)

    def standing(self) -> Standing:
        false_clauses, best_flips, all_flips, _ = self._results
        return Standing(false_clauses + self._formula.empty_clauses, best_flips, all_flips)

    def answer(self) -> tuple[Tensor, int]:
        variables, count = self._formula.variables, _LONG * 1
        values = _BYTE * (variables or 1)  # torch refuses an empty buffer
        best_at = self._results[3] * self._layout.state_bytes + self._layout.best_at
        self._answer(
            _pack_answer(
                numbers=self._formula.address(),
                length=len(self._formula) + self._formula.literal_count,
                variables=variables,
                bits=self._states.buffer_info()[0] + best_at,
                values=values.buffer_info()[0],
                false_clauses=count.buffer_info()[0],
            )
        )
        assignment = torch.frombuffer(values, dtype=torch.bool)
        return assignment if variables else assignment[:0], count[0]

    def _run(self, walkers: int, until: int) -> None:
        seed, rule, restart_flips, _, threads = self._options
        weights, noise_odds = rule_fields(rule, self._longest, _CPU)
        job = pack_job(
            clause_starts=self._starts_at,
            literals=self._literals_at,
            occurrence_starts=self._offsets_at,
            occurrences=self._occurrences_at,
            variables=self._formula.variables,
            clauses=self._clauses,
            weights=weights,
            noise_odds=noise_odds,
            seed=seed,
            walkers=walkers,
            until=until,
            restart_flips=restart_flips,
            keep_going=0,
            finish=None,
            states=self._states.buffer_info()[0],
            **self._layout._asdict(),
        )
        self._search(job, min(threads, walkers), self._results.buffer_info()[0])


@functools.cache
def _kernels(module: runtime.CpuModule) -> list[Callable[..., None]]:
    return [module.kernel(name) for name in ("make_lists", "search", "answer")]
