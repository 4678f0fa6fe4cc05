"""A file's connections as it lists them, before they are signed and summed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from spikefuse.io.errors import FileError
from spikefuse.io.network import MAX_CONNECTIONS, MAX_NEURONS, Delayed, Ids, Kind, Network
from spikefuse.io.transmitters import SignColumn


@dataclass(frozen=True)
class EdgeRows:
    ids: Ids
    sources: NDArray[np.int32]  # indices into `ids`
    targets: NDArray[np.int32]
    weights: NDArray[np.float64]
    notes: tuple[str, ...] = ()
    by_index: bool = False  # `ids` are indices into a list of neurons, not names
    complete: bool = False  # `ids` are all the neurons, with or without a connection
    signed: bool = False  # the weights carry signs, even if none is negative
    weight_name: str = ""  # the name of the weights' column, if they have one
    sign_columns: tuple[SignColumn, ...] = ()  # not yet applied
    counts: NDArray[np.float64] | None = None  # of synapses, if the weights are something else
    delay_ms: float | None = None
    delays_ms: NDArray[np.float64] | None = None  # of each row, if they differ
    kinds: tuple[Kind, ...] = ()
    unsettled: tuple[str, ...] = ()

    @property
    def synapses(self) -> NDArray[np.float64]:
        return np.abs(self.weights) if self.counts is None else self.counts

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def renumbered(self, indices: NDArray[np.integer], ids: Ids) -> Self:
        """`indices` gives each present neuron's index into the new `ids`."""
        new = indices.astype(np.int32)
        return replace(self, ids=ids, sources=new[self.sources], targets=new[self.targets])

    def with_unsettled(self, *questions: str) -> Self:
        return replace(self, unsettled=(*self.unsettled, *questions))

    def with_min_synapses(self, synapses: float) -> Self:
        """Keep the pairs whose rows have at least this many synapses in all."""
        pairs = self.sources.astype(np.int64) << 32 | self.targets
        pair_of_row = np.unique(pairs, return_inverse=True)[1]
        keep = np.bincount(pair_of_row, self.synapses)[pair_of_row] >= synapses
        if not keep.any():
            raise FileError(f"no pair has {synapses:g} synapses, as `--min-synapses` asks")
        kept, used = self.filtered(keep), np.full(len(self.ids), self.complete)
        used[kept.sources] = used[kept.targets] = True
        return kept.renumbered(np.cumsum(used) - 1, self.ids[used])

    def filtered(self, keep: NDArray[np.bool_]) -> Self:
        return replace(
            self,
            sources=self.sources[keep],
            targets=self.targets[keep],
            weights=self.weights[keep],
            counts=None if self.counts is None else self.counts[keep],
            delays_ms=None if self.delays_ms is None else self.delays_ms[keep],
            sign_columns=tuple(x._replace(codes=x.codes[keep]) for x in self.sign_columns),
        )

    def to_network(self) -> Network:
        neurons = len(self.ids)
        # The conversion to CSC sums repeated pairs, and sorts by target and then by source.
        matrix = sparse.csc_array((self.weights, (self.sources, self.targets)), (neurons, neurons))
        matrix = matrix.tocoo(copy=False)
        with np.errstate(over="ignore"):
            synapses = float(self.synapses.sum())
        if not (np.isfinite(synapses) and np.isfinite(matrix.data).all()):
            raise FileError("a weight, or their sum, is NaN or infinite")
        delayed = None
        if self.delays_ms is not None:
            delayed = Delayed(self.sources, self.targets, self.weights, self.delays_ms)
        return Network(
            neurons,
            matrix.row.astype(np.int32, copy=False),
            matrix.col.astype(np.int32, copy=False),
            matrix.data,
            ids=self.ids,
            rows=len(self.weights),
            synapses=synapses,
            notes=self.notes,
            delay_ms=self.delay_ms,
            kinds=self.kinds,
            unsettled=self.unsettled,
            delayed=delayed,
        )


def require_limits(neurons: int, connections: int) -> None:
    if neurons > MAX_NEURONS or connections > MAX_CONNECTIONS:
        raise FileError(
            f"{neurons:,} neurons and {connections:,} connections; "
            f"the limits are {MAX_NEURONS:,} and {MAX_CONNECTIONS:,}"
        )
