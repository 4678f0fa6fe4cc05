"""How many workers share a trial, and how large they are, from the model's work and the device."""

import math
import re
from dataclasses import dataclass, replace

from spikefuse import runtime
from spikefuse.choices import is_gpu
from spikefuse.engine import program as p
from spikefuse.engine.threads import default_threads
from spikefuse.errors import InputError
from spikefuse.runtime import Gpu

WARP = 32
MOST_ENTRIES = 4096  # of a box on a GPU, as in delivery.cuh
MOST_BLOCK = 1024
_CACHE_LINE_VALUES = 16
_SLOW_CALL = re.compile(r"\b(?:exp|log|pow|sin|cos|tan|erf|sqrt)\w*\(")
_HEAVY_COST = 150  # beyond it, a thread needs more than 64 registers
ACTIVE_SHARE = 0.002  # of the synapses in one step, which is 20 Hz at 0.1 ms
SYNAPSE_COST = 100  # a synapse waits for memory, which counts as much arithmetic
NOISE_COST = 60
# Operations in a step that make a worker worth its exchange of spikes.
_GPU_WORK, _CPU_WORK = 6_000, 40_000
_GPU_SYNAPSES = 1 << 18  # which are worth another worker
_MOST_ALONE = 4  # one block does the work of so many sooner than they could exchange spikes
_MOST_INTERVAL, _INTERVAL_WORK = 64, 2e9
_INTERVAL_SPIKES = 1 << 23  # if all neurons fire in each step, for which a log must have room


@dataclass(frozen=True)
class Layout:
    gpu: Gpu | None
    workers: int  # of one trial
    groups: int  # trials that run at once
    block: int  # threads of a worker
    resident: int  # blocks on one multiprocessor
    interval: int  # ticks between checkpoints

    def own(self, size: int) -> int:
        """Each worker's part of an array."""
        own = max(1, math.ceil(size / self.workers))
        if self.gpu is None and own > 8 * _CACHE_LINE_VALUES:
            return own + -own % _CACHE_LINE_VALUES
        return own

    def words(self, size: int) -> int:
        return math.ceil(self.own(size) / WARP)

    @property
    def common_bytes(self) -> int:
        """`Common` of worker.cuh."""
        return 16 * self.block + 16

    @property
    def shared_bytes(self) -> int:
        """What a block may use. The driver keeps a KiB for each."""
        return (self.gpu.shared_bytes_per_block + 1024) // self.resident - 1024 if self.gpu else 0


def chosen_gpu(device: str, multiprocessors: int = 0, shared_kib: int = 0) -> Gpu | None:
    """With no more than these limits, where they are given."""
    if not is_gpu(device):
        return None
    gpu = runtime.find_gpu(0)
    return replace(
        gpu,
        multiprocessors=min(multiprocessors or gpu.multiprocessors, gpu.multiprocessors),
        shared_bytes_per_block=min(1024 * shared_kib or 2**30, gpu.shared_bytes_per_block),
    )


def cost_of(snippet: p.Snippet) -> int:
    """About the arithmetic for one element."""
    simple = len(re.findall(r"[-+*<>]", snippet.code)) + 2 * len(snippet.accesses)
    slow = 8 * snippet.code.count("/") + 20 * len(_SLOW_CALL.findall(snippet.code))
    return 1 + simple + slow + NOISE_COST * snippet.noisy


def layout_of(program: p.Program, gpu: Gpu | None, threads: int = 0, workers: int = 0) -> Layout:
    """`workers` overrides the choice, as far as the device allows."""
    work, trials = _work(program), program.trials
    interval = int(min(max(_INTERVAL_WORK // (work + 1), 1), _MOST_INTERVAL))
    logged = sum(len(op.places) for op in program.operations if isinstance(op, p.RecordEvents))
    interval = min(interval, max(_INTERVAL_SPIKES // (logged * min(trials, WARP) + 1), 8))
    if gpu is None:
        threads = threads or default_threads()
        workers = workers or max(1, min(threads // trials, int(work // _CPU_WORK)))
        return Layout(None, workers, max(1, min(trials, threads // workers)), 1, 1, interval)

    most = gpu.multiprocessors
    pathways = [op for op in program.operations if isinstance(op, p.Deliver)]
    if not workers:
        fan_out = max((op.elements.count / op.events.size for op in pathways), default=0)
        useful = work / _GPU_WORK
        if pathways:  # each hears all others, so few are better while none is kept busy
            synapses = sum(op.elements.count for op in pathways)
            useful = min(useful, max(sum(_sizes(program)) / (8 * WARP), synapses / _GPU_SYNAPSES))
        wanted = math.ceil(max(useful, fan_out / (2 * WARP)))
        workers = min(wanted if wanted > _MOST_ALONE else 1, max(1, most // trials))
    firing = max((op.events.size for op in pathways), default=0)
    if firing > WARP * MOST_ENTRIES * most:
        raise InputError(
            f"a population with synapses may have {WARP * MOST_ENTRIES * most:,} neurons on this "
            f"GPU, not {firing:,}"
        )
    workers = min(most, max(workers, math.ceil(firing / (WARP * MOST_ENTRIES))))
    wanted = _threads_wanted(program, workers)
    heavy = max(map(cost_of, program.snippets), default=0) > _HEAVY_COST
    # With the most threads, each has few registers, and all go through each step's bookkeeping.
    crowded = wanted > 2 * MOST_BLOCK and not heavy
    block = min(wanted, MOST_BLOCK if crowded else max(MOST_BLOCK // 2, 2 * WARP))
    resident = (
        min(max(MOST_BLOCK // 2 // block, 1), math.ceil(trials / most), 4) if workers == 1 else 1
    )
    groups = min(trials, most * resident // workers)
    return Layout(gpu, workers, groups, block, resident, interval)


def _work(program: p.Program) -> float:
    shortest = min((clock.dt for clock in program.clocks), default=1)
    work = 0.0
    for op in program.operations:
        if isinstance(op, p.Update | p.Total):
            own = op.elements.count * cost_of(op.snippet)
        elif isinstance(op, p.Detect):
            own = op.events.size * (cost_of(op.snippet) + 4)
        elif isinstance(op, p.Deliver):
            own = int(ACTIVE_SHARE * op.elements.count * (SYNAPSE_COST + 4 * cost_of(op.snippet)))
            own += 2 * op.elements.size
        elif isinstance(op, p.RecordState):
            own = len(op.chosen) * (8 + cost_of(op.snippet))
        else:
            continue
        work += own if op.clock.dt == shortest else own * shortest / op.clock.dt
    return work


def _sizes(program: p.Program) -> set[int]:
    """Of the loops in a step."""
    sizes = set()
    for op in program.operations:
        if isinstance(op, p.Update | p.Total):
            sizes.add(op.elements.count)
        elif isinstance(op, p.Detect):
            sizes.add(op.events.size)
        elif isinstance(op, p.RecordState):
            sizes.add(len(op.chosen))
    return sizes


def _threads_wanted(program: p.Program, workers: int) -> int:
    """Enough for each population's run on its own warps, and for a step's spikes and synapses."""
    wanted = [2 * WARP, sum(WARP * math.ceil(size / workers / WARP) for size in _sizes(program))]
    for op in program.operations:
        if isinstance(op, p.Deliver):
            count, sources = op.elements.count, op.events.size
            words = min(workers * math.ceil(sources / workers / WARP), MOST_BLOCK // 2)
            reached = max(ACTIVE_SHARE * count, 4 * count / sources)
            wanted += [4 * WARP, words, math.ceil(reached / workers)]
    return 1 << (max(wanted) - 1).bit_length()
