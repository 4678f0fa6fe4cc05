"""The rounds, with a sampler that makes its times up."""

from types import SimpleNamespace

import pytest
from tests.support.project import default_config, toy

from fusebench.analysis.stopping import undecided_cases
from fusebench.measure import series
from fusebench.measure.progress import Progress
from fusebench.measure.records import Review
from fusebench.measure.worker.messages import Failure, Timed
from fusebench.planning.plan import make_plan

ARMS = [{"name": "stock", "use": "right", "role": "baseline"}, "right"]
ARMS += [{"name": "other", "use": "right"}]


class Made(Timed):
    def __init__(self, seconds):
        vars(self).update(seconds=seconds)


@pytest.fixture(scope="module")
def spec():
    config = default_config(**toy(ARMS, rounds="auto", time_limit_seconds=100), workloads=["toy"])
    plan = make_plan(config)
    return plan.workloads["toy"].rounds_spec(plan.devices["cpu"])


@pytest.fixture
def rounds_of(spec, tmp_path, monkeypatch):
    """`result` takes the place of a case, an arm and a round. Each sample takes a second."""
    places, taken = {key: place for place, key in enumerate(spec.cases)}, []
    monkeypatch.setattr(series, "time", SimpleNamespace(monotonic=lambda: len(taken)))

    def run(result, wrong=()):
        def take(part, turns):
            new = [
                SimpleNamespace(
                    case=x, arm=arm, round=number, result=result(places[x], arm, number)
                )
                for number, arm, cases in turns
                for x in cases
            ]
            taken.extend(new)
            return new

        prepared = SimpleNamespace(
            review=lambda samples: Review([(key, arm) for key in places for arm in wrong]),
            undecided=lambda samples: undecided_cases(spec, samples),
        )
        sampler = SimpleNamespace(run=take, expect=lambda turns: None, folder=tmp_path)
        arms = {key: list(case.arm_warmups) for key, case in spec.cases.items()}
        samples = series.Series(spec, prepared, sampler, Progress("toy")).run(arms)
        return {(places[x.case], x.arm): x.round + 1 for x in samples}

    return run


def steady(case, arm, number):
    return Made(2 if arm == "stock" else 1)


def test_a_clear_difference_takes_four_rounds(rounds_of):
    assert set(rounds_of(steady).values()) == {4}


def test_only_the_undecided_case_goes_on_until_the_time_is_up(rounds_of):
    def noisy(case, arm, number):
        return Made(1 + 2 * (number % 2)) if (case, arm) == (1, "other") else steady(case, arm, 0)

    rounds = rounds_of(noisy)
    assert {x for (case, _), x in rounds.items() if case == 0} == {4}
    assert {x for (case, _), x in rounds.items() if case == 1} == {30}  # 3 * (4 + 30) > 100


def test_one_disturbed_round_is_outvoted(rounds_of):
    rounds = rounds_of(
        lambda case, arm, number: Made(9) if (arm, number) == ("right", 1) else steady(case, arm, 0)
    )
    assert set(rounds.values()) == {8}


def test_a_wrong_arm_gets_one_round(rounds_of):
    assert rounds_of(steady, wrong=["other"]) == {
        (case, arm): 1 if arm == "other" else 4
        for case in (0, 1)
        for arm in ("stock", "right", "other")
    }


def test_a_case_ends_with_its_last_fused_arm(rounds_of):
    def crashing(case, arm, number):
        return (
            Failure("crashed", "")
            if (case, arm, number) == (0, "right", 1)
            else steady(case, arm, 0)
        )

    rounds = rounds_of(crashing, wrong=["other"])
    assert (rounds[0, "stock"], rounds[1, "stock"]) == (2, 4)
