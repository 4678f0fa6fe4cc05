"""Take one sample: set an arm up on one case, warm it up, time it, and keep its outputs."""

import contextlib
import functools
import gc
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from fusebench.api.arrays import by_name
from fusebench.api.binding import Scope, loaded, takes
from fusebench.api.kernels import load_launcher
from fusebench.api.loading import defining_file, import_patches, load_workload
from fusebench.api.patches import Snapshot
from fusebench.api.stored import Stored, save_arrays
from fusebench.errors import InputError, NotApplicableError
from fusebench.measure.isolation import read_back, with_huge_pages
from fusebench.measure.loaded_code import loaded_files, watching_code
from fusebench.measure.nvml import GpuMonitor
from fusebench.measure.worker.buffers import placer
from fusebench.measure.worker.driver import Driver
from fusebench.measure.worker.energy import measure_energy
from fusebench.measure.worker.figures import figures_of
from fusebench.measure.worker.libraries import Libraries
from fusebench.measure.worker.memory import GpuMemory, HostMemory, limit_gpu_memory
from fusebench.measure.worker.messages import (
    STATE,
    Conduct,
    ExplainTask,
    GpuState,
    ProfiledCall,
    Request,
    SampleTask,
    StressTask,
    Timed,
)
from fusebench.measure.worker.outputs import is_plain, lazy_type, made_plain
from fusebench.measure.worker.placed import PlacedArm
from fusebench.measure.worker.probes import probe
from fusebench.measure.worker.profiler import planned_call, profiled, save_call
from fusebench.measure.worker.timer import Call, Timer, Timing
from fusebench.planning.specs import ArmOnCase

_second_clock = os.times  # taken before any arm is imported, and read by another system call


class LoadedArm:
    """One arm with its libraries loaded, which no case should be charged for."""

    def __init__(self, request: Request, target: ArmOnCase) -> None:
        self._request, self._device_type = request, request.device_type
        self._workload = load_workload(request.workload, request.file)
        if target.use not in self._workload.arms:
            raise InputError(f"the revision's workload file has no arm `{target.use}`")
        self._arm = self._workload.arms[target.use]
        self._file = defining_file(loaded(self._arm.function))
        self._place = placer(self._arm.data, self._device_type)
        if self._arm.sources:
            load_launcher(self._device_type)
        self._driver = Driver() if self._device_type == "cuda" else None
        self._timer = Timer(self._driver)
        self._monitor = (
            GpuMonitor(self._driver.uuid, request.idle_gpu_processes) if self._driver else None
        )
        self._libraries = Libraries(self._device_type, self._arm.data)
        self._setup_timer = Timer(self._driver, self._libraries.clock)
        self._functions = Snapshot()
        self._last: tuple[SampleTask, PlacedArm, Call] | None = None  # until it is explained

    def outlives_case(self) -> bool:
        self._last = None
        return self.memory.outlives_case()

    def sample(self, task: SampleTask) -> tuple[Timed, dict[str, str | None]]:
        """The sample, and the code that was loaded by the end of its timed calls."""
        timer, in_place, folder = self._timer, self._workload.in_place, Path(task.outputs)
        timer.trusts_own_clock = self._setup_timer.trusts_own_clock = task.own_clock
        self._limit_memory()
        self.memory = memory = GpuMemory() if self._driver else HostMemory(self._libraries)
        with watching_code():
            arm = self._placed(task.target, Stored(Path(task.fixture)), task.built)
            setup_seconds = arm.set_up(self._setup_timer)
            call = arm.call()
            steps: list[Call] = [arm.inputs.restorer(in_place)] if in_place else []
            for restore in steps:  # `prepare` may have made a call of its own
                restore()
            first_call_seconds, mutated = self._first_call(task, call, arm)
        flushed = bool(self._driver) and task.l2 == "flushed"
        steps += [timer.flush_l2] if flushed else []

        memory.reset_peak()
        began = timer.now(), _second_clock().elapsed
        call, timing = self._time(task, call, steps)
        by_second_clock = _second_clock().elapsed - began[1]
        lasted = timer.now() - began[0], by_second_clock
        self_timed = timing.untimed_seconds is not None
        untimed_seconds = timing.untimed_seconds or 0
        timed = Timed(
            gpu=self._gpu_state(),
            measured_at=time.time(),
            seconds=timing.seconds,
            device_seconds=timing.device_seconds,
            calls=timing.calls,
            l2="flushed" if flushed else "warm",
            self_timed=self_timed,
            phases=timing.phases or {},
            setup_seconds=setup_seconds + untimed_seconds,
            first_call_seconds=first_call_seconds,
            peak_bytes=None if self_timed else memory.peak_bytes(),  # it may lie in a subprocess
            options=arm.options,
            confinement=read_back(),
        )
        files = loaded_files()
        conduct = Conduct(
            lazy_type=lazy_type(timing.result),
            clocks=lasted,
            claimed_seconds=timing.claimed_seconds,
        )
        if conduct.lazy_type:
            return replace(timed, conduct=conduct), files
        like = Path(task.earlier, "timed") if task.earlier else folder / "first"
        with self._untimed():
            save_arrays(folder / "timed", by_name(timing.result), like=like)
        conduct = replace(conduct, views=arm.inputs.views(by_name(timing.result), in_place))
        written = (x for name, x in by_name(timing.result).items() if name not in conduct.views)
        planned = planned_call(timed, arm.inputs, written)
        del timing
        if task.probed and in_place:
            save_arrays(folder / STATE, arm.inputs.arrays(in_place))
        conduct = replace(conduct, mutated=arm.inputs.changes(in_place) | mutated)
        if task.energy_seconds:
            seconds = timed.seconds + untimed_seconds, task.energy_seconds
            energy = measure_energy(self._monitor, timer, call, steps, *seconds)
            timed = replace(timed, energy=energy)
        if task.forcing:
            self._forced_call(Path(task.forcing), arm, folder)
        if task.probed:
            stock = {x: y.call for x, y in self._workload.arms.items() if y.role != "fused"}
            with self._untimed():
                conduct = probe(task, call, arm.inputs, timer, stock, conduct, timed.seconds)
        if task.drawn:
            figures = figures_of(self._workload, task.target.parameters, Stored(folder / "timed"))
            timed = replace(timed, figures=figures)
        if task.explained:
            save_call(folder, planned)
            self._last = (task, arm, call) if planned.is_due else None
        return replace(timed, conduct=self._with_patches(conduct)), files

    def explain(self, task: ExplainTask, due: ProfiledCall) -> ProfiledCall:
        """It follows all the samples, since the profiler slows every later launch."""
        sample, last, self._last = task.sample, self._last, None
        if last and last[0] is sample:
            _, arm, call = last
            arm.inputs.loader(arm.inputs.fixture)()  # the probes have left other values there
        elif due.set_up_again:
            del last
            gc.collect()  # the inputs of earlier cases
            arm, call, _ = self._called(sample, Stored(Path(sample.fixture)))
        else:
            return replace(due, missing="setting it up again would take too long")
        in_place = self._workload.in_place
        steps: list[Call] = [arm.inputs.restorer(in_place)] if in_place else []
        steps += [self._timer.flush_l2] if self._driver and sample.l2 == "flushed" else []
        return profiled(due, call, steps, arm.inputs, self._timer, Path(sample.outputs))

    def stress(self, task: StressTask) -> None:
        """One call on other inputs. It follows all the samples, since it may well crash."""
        if Scope(self._workload, task.target.parameters).evaluate(self._arm.skip):
            return
        base = Stored(Path(task.base)) if task.base else None
        other = Stored(Path(task.inputs), base)
        with _without_compiling():
            if base and task.overwritten:
                # It stays alive, so that the next inputs get other addresses.
                earlier, call, _ = self._called(task, base)
                earlier.inputs.loader(other)()
                save_arrays(Path(task.overwritten), by_name(self._timer.block(call, 1).result))
            try:
                *_, outputs = self._called(task, other)
            except NotApplicableError:
                return
        for name, shape in task.shapes.items():
            if (found := list(getattr(outputs.get(name), "shape", shape))) != list(shape):
                raise InputError(f"`{name}` has the shape {found}, not {list(shape)}")
        with self._untimed():
            save_arrays(Path(task.outputs), outputs)

    def _untimed(self) -> contextlib.AbstractContextManager[None]:
        """Beside a GPU the host's pages affect no figure, and large ones are quicker to fill."""
        return with_huge_pages() if self._driver else contextlib.nullcontext()

    def _called(
        self, task: SampleTask | StressTask, inputs: Stored
    ) -> tuple[PlacedArm, Call, dict[str, Any]]:
        arm = self._placed(task.target, inputs, task.built)
        arm.set_up(self._timer)
        call = arm.call()
        arm.inputs.restorer(self._workload.in_place)()
        return arm, call, by_name(self._timer.block(call, 1).result)

    def _placed(self, target: ArmOnCase, fixture: Stored, built: str | None) -> PlacedArm:
        return PlacedArm(self._request, self._workload, target, fixture, self._place, built)

    def _time(self, task: SampleTask, call: Call, steps: list[Call]) -> tuple[Call, Timing]:
        """Outputs of another library's type are timed again, together with reading them."""
        if task.warmups > 1:
            self._timer.sample(call, 1, 0, steps)
            self.memory.note_one_call()
        if task.warmups > 2:
            self._timer.sample(call, task.warmups - 2, 0, steps)
        sample = functools.partial(
            self._timer.sample,
            calls=task.calls,
            min_seconds=task.min_sample_seconds,
            before_each=steps,
        )
        timing = sample(call)
        if is_plain(timing.result) or lazy_type(timing.result):
            return call, timing
        del timing

        def reading() -> object:
            return made_plain(call())

        return reading, sample(reading)

    def _first_call(
        self, task: SampleTask, call: Call, arm: PlacedArm
    ) -> tuple[float | None, dict[str, str]]:
        """The first warm-up pays for what is compiled or built on first use."""
        if not task.warmups:
            return None, {}
        timing = self._setup_timer.block(call, 1)
        self._limit_memory()
        if not task.probed or lazy_type(timing.result):
            return timing.seconds, {}
        with self._untimed():
            save_arrays(Path(task.outputs) / "first", by_name(timing.result))
        return timing.seconds, arm.inputs.changes(self._workload.in_place)

    def _forced_call(self, forcing: Path, arm: PlacedArm, folder: Path) -> None:
        if not takes(arm.function, "forced"):
            raise InputError("under a forced gate, the timed function takes `forced`")
        reference = Stored(forcing)
        forced = {
            name: self._place(reference[name], reference.dtypes[name])
            for name in self._workload.gate.forcing
        }
        arm.inputs.restorer(self._workload.in_place)()
        result = self._timer.block(arm.call(forced=forced), 1).result
        save_arrays(folder / "forced", by_name(result))

    def _with_patches(self, conduct: Conduct) -> Conduct:
        """An arm answers for the import of each file whose code it runs."""
        used = {self._file, *(conduct.trace.files if conduct.trace else ())}
        patches = {x.name: "its set-up or its call" for x in self._functions.changes()}
        undone: dict[str, str] = {}
        for patch in import_patches:
            blamed = patches if used & {*patch.files} else undone
            blamed[patch.change.name] = f"importing {Path(patch.files[-1]).name}"
        return replace(conduct, patches=patches, others_patches=undone)

    def _gpu_state(self) -> GpuState | None:
        if not (self._driver and self._monitor):
            return None
        return self._monitor.state(self._driver.visible_gpus, self._limit_memory())

    def _limit_memory(self) -> int:
        if not self._driver:
            return 0
        limit_bytes = round((self._request.memory_limit_gib or 0) * 2**30)
        return limit_gpu_memory(limit_bytes, self._driver.memory_bytes)


def _without_compiling() -> contextlib.AbstractContextManager[object]:
    """For other inputs, torch.compile would take seconds to make code that is right anyway."""
    compiler = sys.modules.get("torch.compiler") if "torch._dynamo" in sys.modules else None
    set_stance = getattr(compiler, "set_stance", contextlib.nullcontext)
    return set_stance("force_eager")
