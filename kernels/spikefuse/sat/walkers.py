"""Many independent walkers on one formula."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spikefuse import runtime
from spikefuse.arguments import require_instance, require_integer
from spikefuse.choices import Fused, choose
from spikefuse.errors import InputError
from spikefuse.sat.formula import Formula
from spikefuse.sat.fused import FusedWalkers, enough_walkers, kernel_sources
from spikefuse.sat.options import MOST_FLIPS, MOST_WALKERS, PROBSAT, checked_options
from spikefuse.sat.plain import PlainWalkers
from spikefuse.sat.rules import Rule

_FIRST_GPU = torch.device("cuda", 0)


def _snapshot(read: Callable[["Walkers"], Tensor]) -> Any:
    """A write to such a copy would change no walker, so torch is made to refuse it."""
    return property(torch.inference_mode()(read))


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
        rule: Rule = PROBSAT,
        restart_flips: int | None = None,
        keep_going: bool = False,
        device: str = "auto",
        threads: int | None = None,
        fused: Fused = "auto",
    ) -> None:
        require_instance("formula", formula, Formula)
        options = checked_options(seed, rule, restart_flips, keep_going, threads)
        self._threads = options.threads
        where = choose(lambda x: kernel_sources(x, formula), device, fused)
        self._gpu = runtime.find_gpu(0) if where == "cuda" else None
        self.formula, self.device = formula, _FIRST_GPU if self._gpu else torch.device("cpu")
        count = self.enough() if count is None else count
        self.count = require_integer("walkers", count, 1, MOST_WALKERS)
        self._until, self._keep_going = 0, keep_going

        search = (formula, self.count, options.seed, rule, options.restart_flips, keep_going)
        self._search: PlainWalkers | FusedWalkers
        if where == "plain":
            self._search = PlainWalkers(*search)
        else:
            (source,) = kernel_sources(where, formula)
            module = runtime.load_cuda(source, 0) if self._gpu else runtime.load_cpu(source)
            self._search = FusedWalkers(*search, module, self.device, self._threads)

    def advance(self, flips: int, stop_at_model: bool = False) -> None:
        """Up to `flips` more for each walker, in one launch that does not wait for the GPU.

        With `stop_at_model`, all may stop once they have had as many flips as the first model took.
        """
        if stop_at_model and self._keep_going:
            raise InputError("`stop_at_model` does not go with `keep_going`")
        self._until += require_integer("flips", flips, 0, MOST_FLIPS - self._until)
        self._search.advance(self._until, stop_at_model)

    @_snapshot
    def assignments(self) -> Tensor:
        """bool [walkers, variables]; column 0 is variable 1."""
        return self._search.assignments(False, slice(None))

    @_snapshot
    def best_assignments(self) -> Tensor:
        """Each walker's first with its `fewest_false`."""
        return self._search.assignments(True, slice(None))

    @_snapshot
    def false_clauses(self) -> Tensor:
        return self._search.counter("false_count") + self.formula.empty_clauses

    @_snapshot
    def fewest_false(self) -> Tensor:
        """The least `false_clauses` that each walker has had."""
        return self._search.counter("fewest_false") + self.formula.empty_clauses

    @_snapshot
    def flips(self) -> Tensor:
        return self._search.counter("flips").clone()

    @_snapshot
    def models(self) -> Tensor:
        """How often each walker has reached one."""
        return self._search.counter("models") * (self.formula.empty_clauses == 0)

    def best(self) -> Best:
        """The best so far. Ties go to the walker with fewer flips, and then to the lower one."""
        fewest, flips = torch.stack([self.fewest_false, self._search.counter("flips")]).cpu()
        walker = int(torch.where(fewest == fewest.min(), flips, MOST_FLIPS + 1).argmin())
        assignment = self._search.assignments(True, slice(walker, walker + 1))[0]
        return Best(walker, int(fewest[walker]), assignment)

    def enough(self) -> int:
        """How many walkers keep the device busy, within a quarter of its free memory."""
        return enough_walkers(self.formula, self._gpu) if self._gpu else self._threads
