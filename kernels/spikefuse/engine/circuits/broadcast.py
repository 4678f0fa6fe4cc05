"""Partition a circuit among the blocks of broadcast.cu, and launch it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from spikefuse import runtime
from spikefuse.engine.circuits.delivery import Job, Shape, packed
from spikefuse.engine.circuits.partition import Partition
from spikefuse.engine.layout import WARP
from spikefuse.runtime import Gpu, Source
from spikefuse.stepping.memory import current_stream
from spikefuse.stepping.normal import SEGMENTS

MOST_BLOCK = 1024
_NORMALS_BYTES = 8 * SEGMENTS
_MOST_CELLS, _MOST_SUMS, _MOST_WEIGHT = 2**14, 2**16, 2**15 - 1  # as in shared_cells.cuh
_LEAST_SPECULATED = 4  # turns
_WANTED_CELLS = {False: 160, True: 512}  # of a block, by whether it speculates
_MOST_ROUNDS = 6  # of trials in a launch, so that a spike queue can count their windows
_LINE_WORDS = 16
_LEAST_WAITING = 8  # windows in the longest delay
_LONG_ROW = 1024  # synapses of the mean neuron


class Broadcast:
    """Groups of blocks take the trials of a launch in turn, each wholly in shared memory."""

    def __init__(self, shape: Shape, gpu: Gpu, workers: int) -> None:
        self._shape, self._workers, self._groups = shape, workers, gpu.multiprocessors // workers
        room, blocks = _room(shape, workers), _blocks(shape)
        block = blocks[-1 if max(room, 4 * workers) <= blocks[-1].readers else 0]
        self.gpu, self.source = gpu, _source(shape, block)
        self._block, readers = block.threads, block.readers
        self._shared_bytes = _fixed_bytes(shape, block) + room * _cell_bytes(shape)
        normals_fit = self._shared_bytes + _NORMALS_BYTES <= gpu.shared_bytes_per_block
        self._shared_bytes += _NORMALS_BYTES * (normals_fit and shape.code.normals)
        reached = shape.wiring.count / shape.neurons / workers
        self._job = {
            "workers": workers,
            "room": room,
            "queue_words": room + -room % _LINE_WORDS,
            "slots": shape.longest + 1,
            "page": min(
                _LINE_WORDS if shape.window > 1 else 4, 1 << (readers // workers).bit_length() - 1
            ),
            "normals_fit": int(normals_fit),
            # With so many spikes in a window, most cells would have to be stepped again.
            "busy_events": int(min(room / max(reached, 1e-9), 2**30)),
        }
        pitch = _sums(shape) if _speculates(shape) else shape.code.inputs
        urgent = _urgent(shape)
        sizes = {
            "cuts": shape.neurons * (workers + 1) * (1 + urgent),
            "synapses": shape.wiring.count,
        }
        key = workers, room, pitch, bool(shape.code.draws), urgent and (shape.window, shape.delay)
        self._partition = Partition(shape, gpu, sizes, self._job, key)

    @staticmethod
    def sources_for(shape: Shape) -> list[Source]:
        return [_source(shape, x) for x in _blocks(shape)]

    @staticmethod
    def most_neurons(shape: Shape, gpu: Gpu) -> int:
        return _most_cells(shape, gpu) * min(gpu.multiprocessors, _blocks(shape)[0].readers)

    @classmethod
    def fitting(cls, shape: Shape, gpu: Gpu, trials: int, workers: int) -> "Broadcast | None":
        wiring, readers = shape.wiring, _blocks(shape)[0].readers
        if (
            shape.neurons > cls.most_neurons(shape, gpu)
            or wiring.count >= 2**31
            or wiring.largest_weight > _MOST_WEIGHT
        ):
            return None
        fewest = math.ceil(shape.neurons / _most_cells(shape, gpu))
        groups = min(trials, gpu.multiprocessors // fewest)
        # More blocks have more spike queues to read, and each of those should have four readers.
        wanted = min(math.ceil(shape.neurons / _WANTED_CELLS[_speculates(shape)]), readers // 4)
        most = min(gpu.multiprocessors // groups, readers)
        return cls(shape, gpu, max(fewest, min(workers or wanted, most)))

    def suits(self, trials: int) -> bool:
        """Not if many would each leave most of a block idle."""
        return self._shape.neurons >= self._block // 4 or trials <= self.gpu.multiprocessors

    def most_trials(self, wanted: int) -> int:
        return self._groups * min(max(wanted // self._groups, 1), _MOST_ROUNDS)

    def at_once(self, trials: int) -> int:
        return 1

    def needed_bytes(self, trials: int) -> int:
        return 8 * self.scratch_words(trials) + self._partition.needed_bytes

    def scratch_words(self, trials: int) -> int:
        return 2 * self._job["queue_words"] * self._workers * min(self._groups, trials)

    def prepare(self, arrays: Any) -> Callable[[Job], None]:
        module = runtime.load_cuda(self.source, self.gpu.index)
        own = self._partition.fields(module.kernel("partition"), self._workers + 1, arrays)
        kernel = module.kernel("advance")

        def launch(job: Job) -> None:
            groups = min(self._groups, job["trials"])
            job |= own() | {"groups": groups}
            blocks, stream = groups * self._workers, current_stream(arrays)
            kernel.launch_cooperative(blocks, self._block, packed(job), stream, self._shared_bytes)

        return launch


def _speculates(shape: Shape) -> bool:
    is_plain = shape.code.may_guess and shape.code.is_short and not shape.code.draws
    return is_plain and _LEAST_SPECULATED <= shape.window == shape.longest + 1


def _urgent(shape: Shape) -> int:
    """The synapses in a cut of cuts.cuh, if most of the others can wait."""
    if shape.longest < _LEAST_WAITING * shape.window:
        return 0
    # A longer window has more urgent ones, whose room only long rows make up for.
    return 3 if shape.window == 1 else 15 * (shape.wiring.count >= _LONG_ROW * shape.neurons)


class _Block(NamedTuple):
    threads: int  # all go through each window's bookkeeping, so none should be idle
    readers: int
    entries: int  # that each of those queues


def _blocks(shape: Shape) -> list[_Block]:
    """The first suits any size, and a second is quicker for few workers with few cells."""
    readers, entries = max(MOST_BLOCK // 2, WARP), 3 if shape.window > 1 else 1
    if not _urgent(shape):
        return [_Block(MOST_BLOCK if _speculates(shape) else readers, readers, entries)]
    usual = _Block(readers + max(3 * MOST_BLOCK // 8, 3 * WARP), readers, 2)
    few = max(readers // 2, WARP)
    return [usual, _Block(few + 4 * WARP, few, 1)] if shape.window == 1 else [usual]


def _source(shape: Shape, block: _Block) -> Source:
    defines = {"BLOCK": block.threads, "READERS": block.readers, "ENTRIES": block.entries}
    defines |= {"WINDOW": shape.window, "SPECULATES": _speculates(shape), "URGENT": _urgent(shape)}
    return shape.source("broadcast.cu", defines)


def _room(shape: Shape, workers: int) -> int:
    together = 4 if shape.code.draws else 1
    cells = together * math.ceil(shape.neurons / together / workers)
    return cells + -cells % 8


def _fixed_bytes(shape: Shape, block: _Block) -> int:
    """`Shared` of broadcast.cu."""
    return 32 + 12 * block.entries * block.readers * (2 if _urgent(shape) else 1)


def _sums(shape: Shape) -> int:
    """Of a cell."""
    sums = (shape.longest + 1) * shape.code.inputs
    return sums + -sums % 4 * _speculates(shape)


def _cell_bytes(shape: Shape) -> int:
    """`SharedCells` of shared_cells.cuh."""
    code, speculates = shape.code, _speculates(shape)
    words = _sums(shape) + code.draws * shape.window
    words += (code.kicks or speculates) + code.kicks + (shape.window > 1)
    return 4 * words + (code.neuron_bytes + 2) * (1 + speculates)


def _most_cells(shape: Shape, gpu: Gpu) -> int:
    free_bytes = gpu.shared_bytes_per_block - _fixed_bytes(shape, _blocks(shape)[0])
    fitting = max(free_bytes, 0) // _cell_bytes(shape)
    most = min(fitting, _MOST_CELLS, _MOST_SUMS // _sums(shape))
    return most - most % 8
