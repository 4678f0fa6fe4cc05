"""Which calls beyond its case an arm makes after its first sample, and which of them can wait."""

from dataclasses import replace
from pathlib import Path

from fusebench.measure.records import OVERWRITTEN, GateInputs
from fusebench.measure.worker.messages import SampleTask, StressTask
from fusebench.planning.specs import TimedArm


def stress_tasks(task: SampleTask, arm: TimedArm, given: GateInputs) -> list[StressTask]:
    """A stock arm is tried only for comparison, and so only if it needs no set-up."""
    if task.is_random or not task.probed or (arm.has_set_up and not task.fused):
        return []
    return [
        StressTask(
            target=replace(task.target, parameters=stress.parameters),
            inputs=str(stress.folder),
            base=None if stress.is_whole else task.fixture,
            shapes=stress.shapes,
            outputs=str(Path(task.outputs, name)),
            overwritten=str(Path(task.outputs, name, OVERWRITTEN)) if stress.overwrites else None,
            built=task.built,
        )
        for name, stress in given.stresses.items()
        if not (arm.has_set_up and stress.only_explains)
        and (stress.overwrites or not task.built)  # a program may hold sizes and numbers
    ]


def can_wait(stress: StressTask, arm: TimedArm, given: GateInputs) -> bool:
    """Stock code's outputs on extreme values matter only once a fused arm has failed on those."""
    return not arm.fused and given.stresses[Path(stress.outputs).name].is_extreme
