"""Take the samples of a schedule, with a fresh process for each turn."""

import shutil
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from fusebench.api.workload import Needs
from fusebench.errors import InputError
from fusebench.measure.caches import ArmCaches
from fusebench.measure.explanations import explain_tasks, profiled_call
from fusebench.measure.kept_outputs import KeptOutputs
from fusebench.measure.launcher import Launcher
from fusebench.measure.nvml import PATIENCE_SECONDS, GpuMonitor
from fusebench.measure.records import (
    Build,
    Fixture,
    GateInputs,
    Process,
    Program,
    Review,
    Sample,
)
from fusebench.measure.schedule import Turn
from fusebench.measure.sources import LoadedSources
from fusebench.measure.stresses import can_wait, stress_tasks
from fusebench.measure.worker.messages import Failure, SampleTask, StressTask, Timed
from fusebench.planning.specs import ArmOnCase, RoundsSpec
from spikefuse.runtime import cache_folder

_CACHES = "caches"  # those that are not kept, among the outputs
_Part = Literal["screen", "rounds", "profile"]


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """What the earlier stages have made for the rounds."""

    build: Build
    fixtures: Mapping[str, Fixture]  # by case
    gate_inputs: Mapping[str, GateInputs]  # by case
    programs: Sequence[Program] = ()
    needs: Sequence[Needs] = ()  # of the cases; they decide which ceilings are measured
    # Gates the samples of the screens, and returns the ids of those that pass.
    passing: Callable[[Sequence[Sample]], Collection[str]] = lambda samples: ()
    # Gates the first round. It raises an InputError if more rounds would be in vain.
    review: Callable[[Sequence[Sample]], Review] = lambda samples: Review()
    # The cases that these samples leave undecided, in order.
    undecided: Callable[[Sequence[Sample]], Sequence[str]] = lambda samples: ()


def generated_folders(folders: Sequence[Path], programs: Sequence[Program]) -> list[Path]:
    """Code in these is made from other code, as a compiler's cache is, and is nobody's source."""
    return [*folders, cache_folder().absolute(), *(program.folder for program in programs)]


class Sampler:
    def __init__(self, spec: RoundsSpec, prepared: Prepared, folder: Path, launcher: Launcher):
        self._spec, self._prepared, self.folder, self._launcher = spec, prepared, folder, launcher
        self._programs = {(program.case, program.arm): program for program in prepared.programs}
        self._given_up: set[tuple[str, str]] = set()  # (case, arm)
        self._put_off: dict[tuple[str, str], list[StressTask]] = {}  # by case and arm
        self._outputs = KeptOutputs(folder, compresses=launcher.workspace.forks is None)
        self._kept_caches = launcher.workspace.caches if spec.keeps_caches else None
        self._caches: dict[tuple[str, str], ArmCaches] = {}  # by part and arm
        self._with_torch = {arm.use for arm in spec.arms.values() if arm.data == "torch"}
        made = [folder, *([self._kept_caches.folder] if self._kept_caches else [])]
        generated = generated_folders(made, prepared.programs)
        self.sources = LoadedSources(spec.worker.workload, generated)
        (folder / _CACHES).mkdir(parents=True)

    def run(self, part: _Part, turns: Iterable[Turn]) -> list[Sample]:
        """Those of one round."""
        samples: list[Sample] = []
        for turn in turns:
            samples += self._outputs.add(self._take(turn, part, len(samples)))
            self.sources.require_unchanged()
            self.require_free_gpu(by_load=False)  # the load is still that of our own worker
        return samples

    def expect(self, turns: Sequence[Turn]) -> None:
        """Of this round and those that are sure to follow."""
        if self._launcher.spares() < sum(x.round == turns[0].round for x in turns):
            uses = (self._spec.arms[x.arm].use for x in turns)
            self._launcher.start_spares([use in self._with_torch for use in uses])

    def with_extremes(self, sample: Sample) -> Sample:
        """Make the calls that were put off in a first round."""
        if not (stresses := self._put_off.pop((sample.case, sample.arm), [])):
            return sample
        caches = self._caches_of("rounds", sample.arm)
        failures = self._failures(stresses, self._launch(stresses, caches), caches)
        both = {**sample.stress_failures, **failures.get(sample.case, {})}
        return replace(sample, stress_failures=both)

    def close(self) -> None:
        shutil.rmtree(self.folder / _CACHES)

    def require_free_gpu(self, by_load: bool) -> None:
        device = self._launcher.device
        if device.uuid is None or self._spec.allow_busy_gpu:
            return
        monitor = GpuMonitor(device.uuid, self._launcher.idle_gpu_processes())
        if reason := monitor.why_busy(PATIENCE_SECONDS, by_load):
            raise InputError(
                f"{device.name} ({device.key}) is not free: {reason}. Run again "
                "once it is, choose another in `gpus`, or set `allow_busy_gpu: true`"
            )

    def _take(self, turn: Turn, part: _Part, position: int) -> list[Sample]:
        original = self._spec.arms[turn.arm].copy_of or turn.arm
        keys = [key for key in turn.cases if (key, original) not in self._given_up]
        builders = [(key, self._spec.cases[key].builders.get(original, "")) for key in keys]
        programs = list(map(self._programs.get, builders))
        tasks = [self._task(turn, part, *pair) for pair in zip(keys, programs, strict=True)]
        caches = self._caches_of(part, original)
        cached_before = caches.file_count()
        answers, stress_failures = self._answers(part, tasks, programs, caches)
        compiled = caches.file_count() > cached_before

        samples: list[Sample] = []
        for task, program, (result, process) in zip(tasks, programs, answers, strict=True):
            key = task.target.case
            if isinstance(result, Failure) and (result.status == "timeout" or result.searched):
                self._given_up.add((key, original))  # it would only cost the same again
            build_seconds = self._prepared.build.seconds.get(key, {}).get(original, 0.0)
            if program and not isinstance(program.seconds, Failure):
                build_seconds += program.seconds
            sample = Sample(
                measurement_id=uuid.uuid4().hex,
                case=key,
                arm=turn.arm,
                round=turn.round,
                position=position + len(samples),
                warmups=task.warmups,
                calls=task.calls,
                probed=task.probed,
                outputs=Path(task.outputs).name,
                build_seconds=build_seconds,
                compiled=compiled,
                cached=caches.were_filled,
                code_digest=self.sources.digest(process, program.process if program else None),
                measured_at=result.measured_at if isinstance(result, Timed) else time.time(),
                pid=process.pid,
                process_seconds=process.seconds,
                result=result,
                stress_failures=stress_failures.get(key, {}),
                profiled=profiled_call(task),
            )
            samples.append(sample)
        return samples

    def _caches_of(self, part: _Part, arm: str) -> ArmCaches:
        """Each part has its own, or a screen would hide its winner's compile time."""
        if (part, arm) not in self._caches:
            scratch = self.folder / _CACHES / str(len(self._caches))
            name = self._spec.worker.workload.name
            self._caches[part, arm] = ArmCaches(scratch, self._kept_caches, name, part, arm)
        return self._caches[part, arm]

    def _answers(
        self,
        part: _Part,
        tasks: Sequence[SampleTask],
        programs: Sequence[Program | None],
        caches: ArmCaches,
    ) -> tuple[list[tuple[Timed | Failure, Process]], dict[str, dict[str, Failure]]]:
        """Where the arm's `build` failed, that is the answer. Failed stress calls go by case."""
        failed = {
            x.case: (replace(x.seconds, error=f"in its build: {x.seconds.error}"), x.process)
            for x in programs
            if x and isinstance(x.seconds, Failure)
        }
        runnable = [task for task in tasks if task.target.case not in failed]
        stresses = [stress for task in runnable for stress in self._due_stresses(part, task)]
        first: list[Any] = [*runnable, *explain_tasks(runnable)]
        answers = self._launch([*first, *stresses], caches) if runnable else []
        broken = self._failures(stresses, answers[len(first) :], caches)
        timed = iter(answers)
        return [failed.get(task.target.case) or next(timed) for task in tasks], broken

    def _failures(
        self, stresses: Sequence[StressTask], answers: Sequence[Any], caches: ArmCaches
    ) -> dict[str, dict[str, Failure]]:
        broken: dict[str, dict[str, Failure]] = {}
        for stress, (failure, _) in zip(stresses, answers, strict=True):
            if failure and failure.status != "timeout" and stress.shapes:
                # An arm may rightly keep buffers of the first size that its process meets.
                ((failure, _),) = self._launch([stress], caches)
            if failure:
                broken.setdefault(stress.target.case, {})[Path(stress.outputs).name] = failure
        return broken

    def _launch(self, tasks: Sequence[SampleTask | StressTask], caches: ArmCaches) -> list[Any]:
        """The next workers of an arm that has loaded torch find it imported."""
        use, origin = tasks[0].target.use, tasks[0].target.origin
        returns: Any = Timed | None
        caches.revalidate()
        answers = self._launcher.run(
            tasks, returns, origin, caches.variables, use in self._with_torch
        )
        if any(x.endswith("-packages/torch/__init__.py") for x in answers[0][1].files or ()):
            self._with_torch.add(use)
        return answers

    def _due_stresses(self, part: _Part, task: SampleTask) -> list[StressTask]:
        """Some wait for the review of the first round, if there is going to be one."""
        case, arm = task.target.case, task.target.arm
        given = self._spec.arms[arm], self._prepared.gate_inputs[case]
        stresses = stress_tasks(task, *given)
        if part != "rounds" or self._spec.rounds == 1 or not stresses:
            return stresses
        self._put_off[case, arm] = [x for x in stresses if can_wait(x, *given)]
        return [x for x in stresses if not can_wait(x, *given)]

    def _task(self, turn: Turn, part: _Part, key: str, program: Program | None) -> SampleTask:
        case, arm = self._spec.cases[key], self._spec.arms[turn.arm]
        forced = turn.round == 0 and arm.gate_kind == "forced" and not arm.copy_of
        given = self._prepared.gate_inputs[key]
        suffix, names = turn.round if part == "rounds" else part, list(self._spec.arms)
        earlier = self.folder / f"{key}-{names.index(arm.copy_of or turn.arm)}-0"
        return SampleTask(
            target=ArmOnCase(key, case.parameters, turn.arm, arm.use, arm.options, arm.origin),
            warmups=case.arm_warmups[turn.arm],
            calls=1 if part == "profile" else case.calls,
            min_sample_seconds=0 if part == "profile" else case.min_sample_seconds,
            energy_seconds=case.energy_seconds if part == "rounds" and not arm.copy_of else 0,
            l2=case.l2,
            probed=turn.round == 0 and arm.probes,
            fused=arm.fused,
            own_clock=arm.own_clock,
            fixture=str(self._prepared.fixtures[key].folder),
            is_random=arm.gate_kind in ("statistical", "forced"),
            second=str(given.second),
            draws=list(map(str, given.draws)),
            built=str(program.folder) if program else None,
            forcing=str(given.forcing) if forced else None,
            outputs=str(self.folder / f"{key}-{names.index(turn.arm)}-{suffix}"),
            earlier=str(earlier) if earlier.exists() else None,
            drawn=suffix == 0 and not arm.copy_of,
            explained=self._spec.explain and suffix == 0 and not arm.copy_of,
        )
