import pytest

from fusebench.stages.tables import check_table, sample_table
from fusebench.summary import lacks_baseline, problems, summarise

ROLES = {"w": {"slow": "baseline", "quick": "baseline", "ours": "fused"}}
SECONDS = {"slow": 8, "quick": 4, "ours": 1}


def summary_of(wrong=(), crashed=(), gpus=(None,)):
    samples, checks = [], []
    for slowdown, gpu in enumerate(gpus, 1):
        for arm, seconds in SECONDS.items():
            for number in (0, 1):
                key = f"{gpu}{arm}{number}"
                sample = {"workload": "w", "case": "c", "parameters": {}, "arm": arm}
                sample |= {"device": "d", "gpu_uuid": gpu, "round": number, "measurement_id": key}
                sample |= dict.fromkeys(["position", "warmups", "calls", "pid", "measured_at"], 1)
                if (arm, number) in crashed:
                    samples.append(sample | {"status": "crashed", "error": "boom"})
                    continue
                samples.append(sample | {"status": "ok", "seconds": seconds**slowdown})
                problem = "off" if (arm, number) in wrong else ""
                checks.append({"measurement_id": key, "field": "y", "problem": problem})
    table = sample_table(samples, {"w": {"c": {"label": "l", "sweep": ""}}}, ROLES)
    return summarise(table, check_table(checks), margin=0.02).set_index("arm")


def test_every_arm_is_set_against_the_fastest_baseline():
    summary = summary_of()
    assert set(summary.baseline) == {"quick"} and problems(summary) == []
    assert list(summary.speedup) == pytest.approx([0.5, 1, 4])
    assert list(summary.verdict) == ["slower", "same", "faster"]


def test_one_wrong_round_bars_an_arm_from_being_the_baseline():
    summary = summary_of(wrong=[("quick", 1)])
    assert summary.gate["quick"] == "fail" and summary.speedup.isna()["quick"]
    assert summary.baseline["ours"] == "slow" and summary.speedup["ours"] == pytest.approx(8)


def test_an_arm_that_crashed_once_has_no_speedup():
    summary = summary_of(crashed=[("ours", 0)])
    assert summary.speedup.isna()["ours"]
    assert problems(summary) == ["w/l: ours failed in 1 of 2 rounds (crashed): boom"]


def test_no_speedup_without_a_sound_baseline():
    summary = summary_of(wrong=[("quick", 0), ("slow", 0)])
    assert summary.speedup.isna().all() and lacks_baseline(summary)
    assert not lacks_baseline(summary_of(wrong=[("ours", 0)]))


def test_gpus_of_one_model_are_kept_apart():
    assert list(summary_of(gpus=["GPU-a", "GPU-b"]).speedup["ours"]) == pytest.approx([4, 16])
