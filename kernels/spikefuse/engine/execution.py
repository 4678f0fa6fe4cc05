"""A Program on a device: compiled, in memory, and advanced launch by launch."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse import runtime
from spikefuse.engine import program as p
from spikefuse.engine import source
from spikefuse.engine.arguments import Struct
from spikefuse.engine.context import Context
from spikefuse.engine.layout import WARP, Layout
from spikefuse.engine.lowering import lower
from spikefuse.engine.threads import call_on_threads
from spikefuse.engine.ticks import MOST_CLOCKS, MOST_LISTED, Ticks, next_ticks
from spikefuse.errors import InputError
from spikefuse.stepping.memory import current_stream

LAUNCH_SECONDS = 0.2  # well within a display's watchdog, and the longest wait for Ctrl-C
_MOST_TICKS, _MOST_TRIAL_TICKS = 1 << 20, 1 << 11  # trials end a stretch together
_BARRIER_WORDS = 32  # as in arguments.h


@dataclass(frozen=True)
class Fired:
    """Spikes so many steps ago, counted from the next one."""

    steps_done: int  # by the pathway
    ages: NDArray[np.int64]
    neurons: NDArray[np.int64]


class Execution:
    """A position counts the stages that have run. A tick has one more stage than it has pauses."""

    def __init__(self, program: p.Program, layout: Layout) -> None:
        if len(program.clocks) > MOST_CLOCKS:
            raise InputError(
                f"a model may have {MOST_CLOCKS} different clocks, not {len(program.clocks)}"
            )
        self.program, self.layout = program, layout
        self._context = context = Context(program, layout)
        self._memory = memory = context.memory
        self._progress = memory.zeros((program.trials, 1 + len(program.clocks)), np.int64)
        self._due = memory.zeros((MOST_LISTED * (len(program.clocks) > 1),), np.uint64)
        self._laps = (
            memory.zeros((len(program.operations),), np.int64) if program.profiled else None
        )
        self._ticks = Ticks(0, 0, [0] * len(program.clocks), None)
        self._position = self._end = self._launches = 0
        self.steps_done = [0] * len(program.clocks)
        self.transfer_seconds = 0.0  # in which records and state came from a GPU to the host
        launch = Struct(
            "Launch",
            progress=self._progress,
            barriers=memory.zeros((layout.groups, _BARRIER_WORDS), np.uint64),
            ticks=self._due,
            first_tick=lambda: self._ticks.first,
            end=lambda: self._end,
            number=lambda: self._launches,
            nanoseconds=lambda: int(LAUNCH_SECONDS * 1e9),
            trials=program.trials,
            groups=layout.groups,
            workers=layout.workers,
            interval=layout.interval,
        )
        context.arguments.struct(launch, live=True, name="launch")
        self._lowered = lower(context)
        self._stages = len(self._lowered.stages)
        loop = source.step_loop(context, self._lowered, self._laps)
        self.shared_bytes = context.place_in_shared_memory()
        self.text = source.header(context, self._lowered, loop)
        with memory.current():
            memory.allocate()
            self._send_events()
            for log in self._lowered.logs:
                log.prepare()
        self._by_address = len(context.arguments.packed()) > source.MOST_ARGUMENT_BYTES
        self.source = source.source_of(context, self.text, self._by_address)
        began = time.perf_counter()
        module = (
            runtime.load_cuda(self.source, layout.gpu.index)
            if layout.gpu
            else runtime.load_cpu(self.source)
        )
        self._kernel: Any = module.kernel("advance")
        self.load_seconds = time.perf_counter() - began

    def run(self, steps: Sequence[int], stops: Callable[[], bool] = lambda: False) -> None:
        """Until each clock has done so many steps in all.

        `stops` is asked between launches and after pauses. If it says so, the run ends with the
        tick, or with the stretch of ticks where there are several trials.
        """
        program, recorders = self.program, self._lowered.rows
        most = min(
            [
                _MOST_TICKS if program.trials == 1 else _MOST_TRIAL_TICKS,
                *(x.most_rows for x in recorders),
            ]
        )
        with self._memory.current():
            try:
                if not program.pauses:  # which would see rows that are yet to be written
                    self.reserve(steps)
                while self.steps_done != list(steps) and not stops():
                    first = self._position // self._stages
                    self._ticks = next_ticks(program.clocks, first, self.steps_done, steps, most)
                    if self._ticks.due is not None:
                        self._memory.write(self._due.device[: self._ticks.count], self._ticks.due)
                    self._run_ticks(stops)
            finally:
                for recorder in recorders:
                    recorder.release()

    def reserve(self, steps: Sequence[int]) -> None:
        """Room on the host for the rows of a run, or else an error."""
        with self._transferring():
            for recorder in self._lowered.rows:
                recorder.reserve(steps[self.program.clocks.index(recorder.op.clock)])

    @contextlib.contextmanager
    def _transferring(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        if self.layout.gpu:
            self.transfer_seconds += time.perf_counter() - began

    def _run_ticks(self, stops: Callable[[], bool]) -> None:
        ticks, stages, clocks = self._ticks, self._stages, self.program.clocks
        end = (ticks.first + ticks.count) * stages
        pauses = [
            (tick * stages + stage, pause)
            for stage, pause in enumerate(self.program.pauses, 1)
            for tick in ticks.due_for(clocks.index(pause.clock))
        ]
        for position, pause in sorted(pauses, key=lambda x: x[0]):
            if position > end or not self._advance(position, stops):
                break
            self.fetch()
            pause.call()
            self.send()
            if stops():
                end = (position // stages + 1) * stages
                stops = lambda: False  # noqa: E731
        else:
            position = end + 1
        if position > end:
            self._advance(end, stops)

    def _advance(self, end: int, stops: Callable[[], bool]) -> bool:
        """Whether it got there. If not, it stands at the start of a tick."""
        lowered, clocks = self._lowered, self.program.clocks
        self._end = end
        for recorder in lowered.rows:
            recorder.reserve(self._times_run(recorder.op, end))
        for log in lowered.logs:
            log.begin(self.steps_done[clocks.index(log.op.clock)])
        while True:
            self._launch()
            for log in lowered.logs:
                log.sort()
            progress = self._memory.read(self._progress.device)
            with self._transferring():
                for log in lowered.logs:
                    log.collect()
            together = len(progress) == 1 or (progress[:, 0] == end).all()
            if together:
                self._position, *self.steps_done = progress[0].tolist()
                self._context.raise_for_indices()
                if self._position == end or stops():
                    break
        with self._transferring():
            for recorder in lowered.rows:
                recorder.collect(self._times_run(recorder.op, self._position))
        return bool(self._position == end)

    def _times_run(self, op: p.Operation, position: int) -> int:
        tick, stage = divmod(position, self._stages)
        passed = stage > self._lowered.stage_of[op]
        return self._ticks.steps_at(self.program.clocks.index(op.clock), tick + passed)

    def _launch(self) -> None:
        self._launches += 1
        layout, packed = self.layout, self._context.arguments.packed()
        workers = layout.groups * layout.workers
        if layout.gpu is None:
            if (threads := call_on_threads(self._kernel, packed)) != workers:
                raise runtime.LaunchError(f"OpenMP gave {threads} threads instead of {workers}")
            return
        arrays = self._memory.arrays
        stream = current_stream(arrays)
        given: Any = packed
        if self._by_address:
            self._table = arrays.asarray(np.frombuffer(packed, np.uint8))
            given = [self._table.data.ptr]
        if layout.workers > 1:
            self._kernel.launch_cooperative(workers, layout.block, given, stream, self.shared_bytes)
        else:
            self._kernel.launch((workers, 1, 1), layout.block, given, stream, self.shared_bytes)

    def fetch(self, arrays: Iterable[p.Array] | None = None) -> None:
        """Brings the host's values up to date: of these arrays, or of all and of the events."""
        context = self._context
        with self._memory.current(), self._transferring():
            for array in context.written if arrays is None else context.written & set(arrays):
                if self.layout.gpu and array in context.arrays:
                    self._memory.read_into(context.arrays[array].block.device, array.values)
            for events, flags in context.flags.items() if arrays is None else ():
                words = self._memory.read(flags.block.device[0])
                bits = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
                worker, own = np.divmod(bits, WARP * flags.own)
                events.active = worker * self.layout.own(events.size) + own

    def send(self, arrays: Iterable[p.Array] | None = None) -> None:
        """The other way, after the host has changed them."""
        context = self._context
        with self._memory.current():
            for array in context.arrays if arrays is None else context.arrays.keys() & set(arrays):
                if not array.fixed:
                    self._memory.write(context.arrays[array].block.device, array.values)
            if arrays is None:
                self._send_events()
        context.arguments.renew_scalars()

    def _send_events(self) -> None:
        for events, flags in self._context.flags.items():
            worker, own = np.divmod(events.active, self.layout.own(events.size))
            bits = np.zeros((self.layout.workers, WARP * flags.own), bool)
            bits[worker, own] = True
            words = np.packbits(bits, bitorder="little").view(np.uint32)
            self._memory.write(flags.block.device[0], words)

    def reseed(self, seed: int) -> None:
        """In a pause, in which a clock's `first_draw` may change too."""
        self._context.seed = seed

    def fired(self, op: p.Deliver) -> Fired:
        """The spikes that some of the pathway's synapses may still be waiting for, oldest first."""
        channel, done = self._lowered.channels[op], self._times_run(op, self._position)
        with self._memory.current():
            steps, numbers = channel.recent(done)
        # In a pause, the channel may be a step ahead, for another pathway.
        steps, numbers = steps[steps < done], numbers[steps < done]
        own = channel.numbering.numbers(channel.events.index(op.events))
        neurons = np.minimum(np.searchsorted(own, numbers), len(own) - 1)
        steps, neurons = steps[own[neurons] == numbers], neurons[own[neurons] == numbers]
        order = np.lexsort((neurons, steps))
        return Fired(done, done - steps[order], neurons[order])

    def profile(self) -> dict[str, float]:
        """Seconds by label."""
        assert self._laps
        laps = self._memory.read(self._laps.device)
        seconds: dict[str, float] = {}
        for op, nanoseconds in zip(self.program.operations, laps.tolist(), strict=True):
            seconds[op.label] = seconds.get(op.label, 0) + nanoseconds / 1e9
        return seconds
