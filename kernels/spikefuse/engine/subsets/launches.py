"""One call of the kernels of batch.h, on either device."""

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse import runtime
from spikefuse.engine.circuits import Circuit
from spikefuse.engine.circuits.delivery import Job, Shape, packed
from spikefuse.engine.layout import WARP
from spikefuse.engine.memory import Memory
from spikefuse.engine.subsets.linear import Linear, by_window
from spikefuse.engine.subsets.sets import Integers, Sets, distinct
from spikefuse.engine.threads import call_on_any_threads, default_threads
from spikefuse.runtime import Gpu, Source, struct_packer
from spikefuse.stepping.events import LOW_HALF, Events
from spikefuse.stepping.memory import address, current_stream
from spikefuse.stepping.rows import starts_of

MOST_BLOCK = 1024
MOST_MEMBERS = 2**14  # as in batch.h, like the next two
_THRESHOLD, _RANGE = 2**17, 8192
WANTED_CELLS = 256  # of a piece, if its set is smaller
_MOST_FOUND, _MOST_EDGES, _MOST_CELLS = 2**21, 2**25, 2**25
_STEPS_PER_SPIKE, _SPARE_EVENTS, _MOST_LOG = 50, 1024, 2**25
_MOST_ARENAS_BYTES, _MOST_ARENA_BYTES = 2**30, 2**26
_MOST_PINNED_BYTES = 2**25
_WORK = 1.5e9  # cells times steps of a launch, for each multiprocessor or thread
_WINDOW_COST, _LARGE_COST = 8, 5  # in steps, and as a factor for cells outside shared memory
_MOST_WINDOWS = 100_000
_FOLDER = Path(__file__).parent


class Round(NamedTuple):
    unsure: Integers  # of each run, the neurons outside its set that may have fired
    needed: Integers  # the ascending keys of such neurons
    near: Integers  # and of those, with the ones that came close
    tallies: Integers | None  # [member, spikes or squares], over the other runs
    log: Events | None  # ascending: (run * steps + step) << 32 | neuron


class Launcher:
    def __init__(
        self, circuit: Circuit, linear: Linear, gpu: Gpu | None, threads: int, seed: int
    ) -> None:
        self.gpu, self.shape = gpu, circuit.shape
        self._memory = Memory(gpu)
        self._responses, self._factors = by_window(linear, self.shape.window)
        self.workers = gpu.multiprocessors if gpu else threads or default_threads()
        each = _cell_bytes(self.shape)
        self._fitting = (gpu.shared_bytes_per_block - 64) // each if gpu else MOST_MEMBERS
        self._placed: tuple[Sets | None, Integers] = None, np.zeros(0, np.int64)
        source = self.source_for(self.shape, bool(gpu))
        with self._memory.current():
            module = runtime.load_cuda(source, gpu.index) if gpu else runtime.load_cpu(source)
            self._kernel: Any = module.kernel
            common = circuit.common(self._memory)
            self._job = self.shape.job | self.shape.wiring.addresses(gpu, self._memory.arrays)
        self._job |= {"constants": address(common.constants), "before": address(common.state)}
        self._job |= {"before_cells": self.shape.pitch, "seed": seed}

    @staticmethod
    def source_for(shape: Shape, on_gpu: bool) -> Source:
        if on_gpu:
            return shape.source(
                _FOLDER / "trials.cu", {"BLOCK": MOST_BLOCK, "WINDOW": shape.window}
            )
        return shape.source(_FOLDER / "trials.cpp", {})

    def most_members(self, steps: int) -> int:
        """A launch takes whole trials, and must stay short for Ctrl-C and a display's watchdog."""
        if steps > _MOST_WINDOWS * self.shape.window:
            return -1
        cells = (_WORK if self.gpu else 4 * _WORK) / self._work(steps)
        most = max(min(cells, self._fitting), cells / _LARGE_COST)
        return int(min(most, MOST_MEMBERS, _MOST_ARENA_BYTES // _cell_bytes(self.shape)))

    def _work(self, steps: int) -> float:
        """Of a cell."""
        return steps * (1 + _WINDOW_COST / self.shape.window)

    def loads(self, sets: Sets, steps: int, records: bool) -> NDArray[np.float64]:
        """The share of a launch that each set takes."""
        cells = np.maximum(sets.sizes, WARP / 4) * sets.trials
        work = self._work(steps) * np.where(sets.sizes > self._fitting, _LARGE_COST, 1)
        room = max(1 / _MOST_CELLS, records * steps / _STEPS_PER_SPIKE / _MOST_LOG)
        each = np.maximum(work / _WORK / self.workers, room)
        edges = np.diff(self._places(sets)[sets.starts])
        loads: NDArray[np.float64] = np.maximum(cells * each, edges / _MOST_EDGES)
        return loads

    def run(
        self, sets: Sets, roles: Integers, steps: int, tallies: bool, records: bool
    ) -> Round | None:
        """None if there are far more spikes than one launch should log."""
        given = {"members": sets.keys, "roles": roles, "places": self._places(sets)}
        given |= {"runs": sets.runs, "responses": self._responses.view(np.int64)}
        results = starts_of(sets.sizes * sets.trials)
        wanted = min(max(int(results[-1]) // (4 * self.workers), WARP), WANTED_CELLS)
        parts = -(-sets.trials // np.maximum(wanted // np.maximum(sets.sizes, 1), 1))
        pieces = sets.shares(parts)
        cells = sets.sizes[pieces[:, 0]] * pieces[:, 2]
        order = np.argsort(-cells, kind="stable")
        columns = [sets.starts[:-1], sets.sizes, sets.run_starts[:-1], sets.trials, results[:-1]]
        given |= {"sets": np.stack([*columns, parts], axis=1), "pieces": pieces[order]}
        room = int(results[-1]) * steps // _STEPS_PER_SPIKE + _SPARE_EVENTS
        with self._memory.current():
            while True:
                logged, found = self._attempt(given, cells[order], steps, tallies, room * records)
                if logged <= room:
                    return found
                if logged > 2 * _MOST_LOG:
                    return None
                room = logged

    def _places(self, sets: Sets) -> Integers:
        """Where each member's edges begin, with room for as many as it can have in its set."""
        if self._placed[0] is not sets:
            wiring, neurons = self.shape.wiring, sets.keys & LOW_HALF
            most = wiring.starts[neurons + 1] - wiring.starts[neurons]
            if not wiring.delay_bits:
                most = np.minimum(most, sets.sizes.repeat(sets.sizes))
            self._placed = sets, starts_of(most)
        return self._placed[1]

    def _attempt(
        self, given: dict[str, Integers], cells: Integers, steps: int, tallies: bool, room: int
    ) -> tuple[int, Round]:
        """Also returns how many spikes the log should hold."""
        memory, arrays = self._memory, self._memory.arrays
        sets, runs, members = (len(given[x]) for x in ("sets", "runs", "members"))
        ranges = math.ceil(self.shape.neurons / _RANGE)
        zeros = {"logged": 1, "found_counts": 2, "unsure": runs, "tallies": 3 * members}
        zeros["doubts"] = sets * ranges // 8 + 1
        unset = {"near": _MOST_FOUND, "found": _MOST_FOUND, "edges": given["places"][-1]}
        unset |= {"results": cells.sum(), "log": room}
        # A transfer costs more than its bytes, so there is one each way.
        inputs = arrays.asarray(np.concatenate([x.ravel() for x in given.values()]))
        outputs = arrays.zeros(sum(zeros.values()), np.int64)
        scratch = arrays.empty(int(sum(unset.values())), np.int64)
        batch = _addresses(inputs, {name: x.size for name, x in given.items()})
        batch |= _addresses(outputs, zeros) | _addresses(scratch, unset) | self._factors
        batch |= {"gain": batch["gain"] * _THRESHOLD, "found_room": _MOST_FOUND, "ranges": ranges}
        batch |= {"set_count": sets, "piece_count": len(cells), "member_count": members}
        batch |= {"arenas": 0, "arena_bytes": 0}
        job = self._job | {name: batch.pop(name) for name in ("log", "logged")}
        job |= {"capacity": room, "stop": steps}
        del batch["near"]
        if self.gpu:
            _arenas = self._launch(job, batch, cells, tallies)
        else:
            call_on_any_threads(
                self._kernel("advance"),
                lambda threads: _packer()(job=packed(job | {"workers": threads}), **batch),
                self.workers,
            )
        words = memory.read(outputs[: 3 + runs + 3 * members * tallies])
        logged, unsure = int(words[0]), words[3 : 3 + runs]
        near, needed = np.minimum(words[1:3], _MOST_FOUND).tolist()
        found, log = words[:0], None
        if needed or (near and not tallies):
            found = memory.read(scratch[_MOST_FOUND - near : _MOST_FOUND + needed])
        if room and logged <= room and not unsure.all():
            log = self._sorted(scratch[len(scratch) - room :][:logged])
        sums = words[3 + runs :].reshape(-1, 3)[:, :2] if tallies else None
        return logged, Round(unsure, distinct(found[near:]), distinct(found), sums, log)

    def _sorted(self, log: Any) -> Events:
        """On the host. Fresh pages would cost more than the transfer."""
        if len(log):
            log.sort()
        if not self.gpu or 8 * len(log) > _MOST_PINNED_BYTES:
            return self._memory.read(log)
        events = self._memory.pinned(8 * len(log) + 8).view(np.int64)[:-1]
        self._memory.read_into(log, events)
        return events

    def _launch(self, job: Job, batch: dict[str, Any], cells: Integers, tallies: bool) -> Any:
        """Returns the arenas, which must live until the kernels end."""
        assert self.gpu
        arrays, kernel, arenas = self._memory.arrays, self._kernel, None
        stream, each = current_stream(arrays), _cell_bytes(self.shape)
        batch = batch | {"job": packed(job)}
        whole, warps = _packer()(**batch), max(MOST_BLOCK // 4 // WARP, 1)
        blocks = math.ceil(batch["member_count"] / warps)
        kernel("wire_sets").launch((blocks, 1, 1), warps * WARP, whole, stream)
        fitting, first = self._fitting, 0
        while first < len(cells):
            # A launch takes the pieces that are over half as large as its largest.
            most = max(int(cells[first]), 1)
            least = fitting if most > fitting else most // 2 if most > WARP else -1
            count = int(np.count_nonzero(cells[first:] > least))
            own = batch | {"pieces": batch["pieces"] + 24 * first, "piece_count": count}
            threads = min(most + -most % WARP, MOST_BLOCK)
            size = most * each + -(most * each) % 16
            if most > fitting:
                blocks = min(count, self.workers, max(_MOST_ARENAS_BYTES // size, 1))
                arenas = arrays.empty(blocks * size, np.uint8)
                own |= {"arenas": address(arenas), "arena_bytes": size}
                kernel("advance_large").launch((blocks, 1, 1), threads, _packer()(**own), stream)
            else:
                kernel("advance").launch((count, 1, 1), threads, _packer()(**own), stream, size)
            first += count
        is_wide = batch["member_count"] > MOST_BLOCK // 4 * batch["set_count"]
        threads = MOST_BLOCK if is_wide else warps * WARP
        kernel("bound_sets").launch(
            (batch["set_count"], batch["ranges"], 1), threads, whole, stream
        )
        if len(cells) > batch["set_count"]:
            kernel("bound_pieces").launch((len(cells), batch["ranges"], 1), threads, whole, stream)
        blocks = math.ceil(batch["member_count"] / (warps * WARP)) * tallies
        kernel("tally_sets").launch((blocks, 1, 1), warps * WARP, whole, stream)
        return arenas


def _cell_bytes(shape: Shape) -> int:
    """Of the arena of trials.cu: the sums, a Cell, an Event and two places."""
    sums = (shape.longest // shape.window + 1) * (shape.window + -shape.window % 4)
    cell = shape.code.neuron_bytes + 28
    return 4 * sums + cell + -cell % 8 + 12


def _addresses(words: Any, sizes: dict[str, int]) -> dict[str, Any]:
    """Of consecutive parts of an array."""
    found, at = {}, address(words)
    for name, size in sizes.items():
        found[name], at = at, at + 8 * int(size)
    return found


@functools.cache
def _packer() -> Any:
    return struct_packer(_FOLDER / "batch.h", "Batch")
