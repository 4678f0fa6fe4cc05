"""Take round after round, without the arms that have failed and the cases that are decided."""

import shutil
import time
from collections.abc import Mapping, Sequence

from fusebench.measure.progress import Progress
from fusebench.measure.records import Review, Sample
from fusebench.measure.sampler import Prepared, Sampler
from fusebench.measure.schedule import FIRST_LOOK, MAX_ROUNDS, schedule
from fusebench.measure.worker.messages import Failure
from fusebench.planning.specs import RoundsSpec

_DESPITE_THE_LIMIT = 8  # rounds, since among fewer a single disturbed one prevents a verdict


class Series:
    """The rounds of one comparison."""

    def __init__(
        self, spec: RoundsSpec, prepared: Prepared, sampler: Sampler, progress: Progress
    ) -> None:
        self._spec, self._prepared = spec, prepared
        self._sampler, self._progress = sampler, progress
        self._failed: set[tuple[str, str]] = set()  # (case, arm)
        self._samples: list[Sample] = []

    def run(self, arms_by_case: Mapping[str, Sequence[str]]) -> list[Sample]:
        spec, started = self._spec, time.monotonic()
        done, free_bytes = spec.rounds or FIRST_LOOK, self._free_bytes()
        for number in range(done):
            arms_by_case = self._round(arms_by_case, number, done)
        while spec.time_limit_seconds and done < MAX_ROUNDS:
            going = [x for x in self._samples if x.arm in arms_by_case.get(x.case, ())]
            arms_by_case = {key: arms_by_case[key] for key in self._prepared.undecided(going)}
            left = spec.time_limit_seconds - (time.monotonic() - started)
            is_late = left <= 0 and done >= _DESPITE_THE_LIMIT
            used_bytes, free_bytes = free_bytes - self._free_bytes(), self._free_bytes()
            if not arms_by_case or is_late or free_bytes < 4 * used_bytes:
                break
            self._progress.adding(len(arms_by_case), left)
            for number in (done, done + 1):  # so that each arm goes first equally often
                arms_by_case = self._round(arms_by_case, number, done + 2)
            done += 2
        return self._samples

    def _round(
        self, arms_by_case: Mapping[str, Sequence[str]], number: int, planned: int
    ) -> dict[str, list[str]]:
        """Returns the arms of the next round."""
        turns = schedule(arms_by_case, range(number, planned), self._spec.process_per_sample)
        self._sampler.expect(turns if number else [x for x in turns if x.round == 0])
        taken = self._sampler.run("rounds", self._progress.of_first_round(turns))
        failed = [(x.case, x.arm) for x in taken if isinstance(x.result, Failure)]
        if number == 0 and planned > 1:
            # The spares of the later rounds start while the first one is gated.
            self._sampler.expect([x for x in turns if x.round > 0])
            taken, review = self._reviewed(taken)
            failed += review.failed
        self._samples += taken
        self._failed |= {(key, self._original(arm)) for key, arm in failed}
        going = {key: self._going(key, arms) for key, arms in arms_by_case.items()}
        return {key: arms for key, arms in going.items() if arms}

    def _reviewed(self, samples: list[Sample]) -> tuple[list[Sample], Review]:
        """A fault on extreme values counts only if stock code has none, which is asked now."""
        review = self._prepared.review(samples)
        if not (cases := review.failing_on_extremes):
            return samples, review
        samples = [self._sampler.with_extremes(x) if x.case in cases else x for x in samples]
        return samples, self._prepared.review(samples)

    def _going(self, case: str, arms: Sequence[str]) -> list[str]:
        """Without its fused arms, a case has nothing left to find out."""
        going = [arm for arm in arms if (case, self._original(arm)) not in self._failed]
        had, has = (any(self._spec.arms[arm].fused for arm in some) for some in (arms, going))
        return going if has or not had else []

    def _original(self, arm: str) -> str:
        return self._spec.arms[arm].copy_of or arm

    def _free_bytes(self) -> int:
        """An arm whose outputs differ from call to call stores them in every round."""
        return shutil.disk_usage(self._sampler.folder).free
