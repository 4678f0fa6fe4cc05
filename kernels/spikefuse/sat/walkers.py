"""Many independent walkers on one formula."""

import functools
from array import array
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spikefuse import runtime
from spikefuse.arguments import is_gpu, require_instance, require_integer
from spikefuse.errors import InputError
from spikefuse.sat.formula import Formula
from spikefuse.sat.layout import ASSIGNMENT_AT, COUNTERS, is_wide, layout
from spikefuse.sat.plain import PlainWalkers
from spikefuse.sat.rules import ProbSat, Rule, WalkSat, probsat_weights
from spikefuse.stepping.device import require_plain_on_cpu
from spikefuse.stepping.memory import require_memory
from spikefuse.stepping.philox import require_seed
from spikefuse.tensors import Kernels

MOST_FLIPS = 2**61
_WARPS = 4  # as in walk.cu
_WARPS_PER_MULTIPROCESSOR = 16
_FEWEST_FLIPS_FOR_SHARED = 16  # fewer do not repay copying the state in and out
_PROBSAT, _FIRST_GPU = ProbSat(), torch.device("cuda", 0)


class Best(NamedTuple):
    walker: int
    false_clauses: int
    assignment: Tensor  # bool [variables]


class Walkers:
    """Each starts from its own random assignment, and takes the same flips on every device.

    A walker stays on a model, or with `keep_going`, counts it and starts anew. It also starts anew
    after `restart_flips` flips. A new start counts as one flip.
    """

    def __init__(
        self,
        formula: Formula,
        count: int | None = None,
        *,
        seed: int = 0,
        rule: Rule = _PROBSAT,
        restart_flips: int | None = None,
        keep_going: bool = False,
        device: str = "auto",
        threads: int | None = None,
        fused: bool = True,
    ) -> None:
        require_instance("formula", formula, Formula)
        require_instance("keep_going", keep_going, bool)
        require_instance("fused", fused, bool)
        if not isinstance(rule, ProbSat | WalkSat):
            raise InputError(f"`rule` is ProbSat() or WalkSat(), not {rule!r:.60}")
        seed = require_seed(seed)
        patience = MOST_FLIPS if restart_flips is None else restart_flips
        patience = require_integer("restart_flips", patience, 1, MOST_FLIPS)
        threads = torch.get_num_threads() if threads is None else threads
        self._threads = require_integer("threads", threads, 1, 1024)
        if not fused:
            require_plain_on_cpu(device)
        self._kernels = _gpu_kernels(formula, device) if fused else None
        self.formula, self.device = formula, _FIRST_GPU if self._kernels else torch.device("cpu")
        self._layout = layout(formula.variables, _searched(formula))
        count = self.enough() if count is None else count
        self.count, self._until = require_integer("walkers", count, 1, 2**24), 0

        self._plain = None
        if not fused:
            self._plain = PlainWalkers(formula, self.count, seed, rule, patience, keep_going)
            return
        gpu = self._kernels.gpu if self._kernels else None
        require_memory("the walkers' state", self.count * self._layout.state_bytes, gpu)
        shape = (self.count, self._layout.state_bytes)
        self._states = torch.zeros(shape, dtype=torch.uint8, device=self.device)
        choice = (None, rule.odds) if isinstance(rule, WalkSat) else (self._weights(), 0)
        sizes = (formula.variables, _searched(formula))
        self._job = (*formula.lists(self.device), *sizes, *choice, seed, self.count)
        self._restarts = (patience, int(keep_going))
        self._launch(0, None)

    def advance(self, flips: int, stop_at_model: bool = False) -> None:
        """Up to `flips` more for each walker, in one launch that does not wait for the GPU.

        With `stop_at_model`, all may stop once they have had as many flips as the first model took.
        """
        if stop_at_model and self._plain is None and self._restarts[1]:
            raise InputError("`stop_at_model` does not go with `keep_going`")
        self._until += (flips := require_integer("flips", flips, 0, MOST_FLIPS - self._until))
        if self._plain:
            self._plain.advance(self._until, stop_at_model)
        else:
            finish = (
                self._states.new_full((1,), MOST_FLIPS, dtype=torch.int64)
                if stop_at_model
                else None
            )
            self._launch(flips, finish)

    @property
    def assignments(self) -> Tensor:
        """bool [walkers, variables]; column 0 is variable 1."""
        return self._values(False, slice(None))

    @property
    def best_assignments(self) -> Tensor:
        """Each walker's first with its `fewest_false`."""
        return self._values(True, slice(None))

    @property
    def false_clauses(self) -> Tensor:
        return self._counter("false_count") + self.formula.empty_clauses

    @property
    def fewest_false(self) -> Tensor:
        """The least `false_clauses` that each walker has had."""
        return self._counter("fewest_false") + self.formula.empty_clauses

    @property
    def flips(self) -> Tensor:
        return self._counter("flips").clone()

    @property
    def models(self) -> Tensor:
        """How often each walker has reached one."""
        return self._counter("models") * (self.formula.empty_clauses == 0)

    def best(self) -> Best:
        """The best so far. Ties go to the walker with fewer flips, and then to the lower one."""
        fewest, flips = torch.stack([self.fewest_false, self._counter("flips")]).cpu()
        walker = int(torch.where(fewest == fewest.min(), flips, MOST_FLIPS + 1).argmin())
        return Best(walker, int(fewest[walker]), self._values(True, slice(walker, walker + 1))[0])

    def enough(self) -> int:
        """How many walkers keep the device busy, within a quarter of its memory."""
        if not self._kernels:
            return self._threads
        gpu = self._kernels.gpu
        fitting = gpu.memory_bytes // (4 * self._layout.state_bytes)
        return max(1, min(_WARPS_PER_MULTIPROCESSOR * gpu.multiprocessors, fitting))

    def _weights(self) -> Tensor:
        return _weights_on(self.formula.longest_clause, self.device)

    def _launch(self, flips: int, finish: Tensor | None) -> None:
        job: tuple[Any, ...] = (
            *self._job,
            self._until,
            *self._restarts,
            finish,
            self._states,
            *self._layout,
        )
        if not self._kernels:
            words = array("Q", (x.data_ptr() if isinstance(x, Tensor) else x or 0 for x in job))
            advance = runtime.load_cpu(kernel_source(self.formula, "cpu")).kernel("advance")
            return advance(words.buffer_info()[0], min(self._threads, self.count))
        shared_bytes = _WARPS * self._layout.state_bytes
        fits = 2 * shared_bytes <= self._kernels.gpu.shared_bytes_per_block
        near = fits and flips >= _FEWEST_FLIPS_FOR_SHARED
        self._kernels.launch(
            *("walk_shared" if near else "walk_global", -(-self.count // _WARPS), 32 * _WARPS),
            *job,
            shared_bytes=shared_bytes if near else 0,
        )

    def _counter(self, name: str) -> Tensor:
        if self._plain:
            return torch.from_numpy(getattr(self._plain, name))
        return self._states.view(torch.int64)[:, COUNTERS.index(name)]

    def _values(self, best: bool, walkers: slice) -> Tensor:
        if self._plain:
            return torch.tensor((self._plain.best if best else self._plain.values)[walkers, :-1])
        start, variables = self._layout.best_at if best else ASSIGNMENT_AT, self.formula.variables
        octets = self._states[walkers, start : start - (-variables // 8), None]
        bits = octets >> torch.arange(8, dtype=torch.uint8, device=self.device) & 1
        return bits.flatten(1)[:, :variables].bool()


def kernel_source(formula: Formula, device: str) -> runtime.Source:
    return _source(
        "walk.cpp" if device == "cpu" else "walk.cu", is_wide(formula.variables, _searched(formula))
    )


@functools.cache
def _source(name: str, wide: bool) -> runtime.Source:
    return runtime.Source(Path(__file__).with_name(name)).specialised(WIDE=int(wide))


@functools.cache
def _weights_on(longest_clause: int, device: torch.device) -> Tensor:
    return torch.tensor(probsat_weights(longest_clause), dtype=torch.int32, device=device)


def _searched(formula: Formula) -> int:
    return len(formula.lists().clause_starts) - 1


def _gpu_kernels(formula: Formula, device: str) -> Kernels | None:
    if not is_gpu(device):
        return None
    policy: runtime.Policy = "require_gpu" if device == "cuda" else "prefer_gpu"
    module = runtime.select(kernel_source(formula, "cuda"), policy)
    return Kernels(module) if module else None
