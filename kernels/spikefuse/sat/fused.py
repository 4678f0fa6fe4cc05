"""Drive walk.cu or walk.cpp, on one row of state for each walker."""

import functools
from pathlib import Path

import torch
from torch import Tensor

from spikefuse import runtime
from spikefuse.choices import is_gpu
from spikefuse.sat.formula import Formula
from spikefuse.sat.layout import ASSIGNMENT_AT, COUNTERS, is_wide, layout
from spikefuse.sat.options import MOST_FLIPS
from spikefuse.sat.rules import Rule, WalkSat, probsat_weights
from spikefuse.stepping.memory import free_bytes, require_memory
from spikefuse.tensors import Kernels

_WARPS = 4  # as in walk.cu
_WARPS_PER_MULTIPROCESSOR = 16
_FEWEST_FLIPS_FOR_SHARED = 16  # fewer do not repay copying the state in and out

pack_job = runtime.struct_packer(Path(__file__).with_name("walk.h"), "Job")


def kernel_sources(device: str, formula: Formula) -> list[runtime.Source]:
    return [walk_source("walk.cu" if is_gpu(device) else "walk.cpp", is_wide(*_sizes(formula)))]


def enough_walkers(formula: Formula, gpu: runtime.Gpu) -> int:
    busy = _WARPS_PER_MULTIPROCESSOR * gpu.multiprocessors
    room = 4 * layout(*_sizes(formula)).state_bytes
    return max(1, min(busy, free_bytes(gpu, busy * room) // room))


class FusedWalkers:
    def __init__(
        self,
        formula: Formula,
        count: int,
        seed: int,
        rule: Rule,
        restart_flips: int,
        keep_going: bool,
        module: runtime.CudaModule | runtime.CpuModule,
        device: torch.device,
        threads: int,
    ) -> None:
        self._module, self._threads, sizes = module, min(threads, count), _sizes(formula)
        self._kernels = None if isinstance(module, runtime.CpuModule) else Kernels(module)
        self._count, self._variables, self._layout = count, formula.variables, layout(*sizes)
        gpu = self._kernels.gpu if self._kernels else None
        require_memory("the walkers' state", count * self._layout.state_bytes, gpu)
        shape = (count, self._layout.state_bytes)
        self._states = torch.zeros(shape, dtype=torch.uint8, device=device)
        variables, clauses = sizes
        weights, noise_odds = rule_fields(rule, formula.longest_clause, device)
        self._job = functools.partial(
            pack_job,
            **formula.lists(device)._asdict(),
            **self._layout._asdict(),
            variables=variables,
            clauses=clauses,
            weights=weights,
            noise_odds=noise_odds,
            seed=seed,
            walkers=count,
            restart_flips=restart_flips,
            keep_going=keep_going,
            states=self._states,
        )
        self._until = 0
        self.advance(0, False)

    def advance(self, until: int, stop_at_model: bool) -> None:
        states, flips, self._until = self._states, until - self._until, until
        finish = states.new_full((1,), MOST_FLIPS, dtype=torch.int64) if stop_at_model else None
        job = self._job(until=until, finish=finish)
        if isinstance(self._module, runtime.CpuModule):
            self._module.kernel("advance")(job, self._threads)
            return
        assert self._kernels
        shared_bytes = _WARPS * self._layout.state_bytes
        fits = 2 * shared_bytes <= self._kernels.gpu.shared_bytes_per_block
        if fits and flips >= _FEWEST_FLIPS_FOR_SHARED:
            name = "walk_shared"
        else:
            name, shared_bytes = "walk_global", 0
        blocks = -(-self._count // _WARPS)
        self._kernels.launch(name, blocks, 32 * _WARPS, job, shared_bytes=shared_bytes)

    def counter(self, name: str) -> Tensor:
        return self._states.view(torch.int64)[:, COUNTERS.index(name)]

    def assignments(self, best: bool, walkers: slice) -> Tensor:
        start = self._layout.best_at if best else ASSIGNMENT_AT
        octets = self._states[walkers, start : start - (-self._variables // 8), None]
        bits = octets >> torch.arange(8, dtype=torch.uint8, device=octets.device) & 1
        return bits.flatten(1)[:, : self._variables].bool()


def rule_fields(rule: Rule, longest_clause: int, device: torch.device) -> tuple[Tensor | None, int]:
    """A job's `weights` and `noise_odds`."""
    if isinstance(rule, WalkSat):
        return None, rule.odds
    return _weights_on(longest_clause, device), 0


@functools.cache
def walk_source(name: str, wide: bool) -> runtime.Source:
    return runtime.Source(Path(__file__).with_name(name)).specialised(WIDE=int(wide))


@functools.cache
def _weights_on(longest_clause: int, device: torch.device) -> Tensor:
    return torch.tensor(probsat_weights(longest_clause), dtype=torch.int32, device=device)


def _sizes(formula: Formula) -> tuple[int, int]:
    """The variables, and the clauses that are searched."""
    return formula.variables, len(formula.lists().clause_starts) - 1
