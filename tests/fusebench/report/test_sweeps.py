"""What the figures of sizes and screens are drawn from, given a stored run."""

import json
from dataclasses import replace

import pytest
from tests.support.project import ROOT

from fusebench.archive.reading import read_run
from fusebench.report.content import comparisons
from fusebench.report.scaling import scalings
from fusebench.report.single_runs import screens

PEER = "peer (best of screen)"


@pytest.fixture(scope="module")
def comparison():
    (found,) = comparisons(read_run(ROOT / "tests/archives/format-3"))
    return found


def test_a_screens_winners_form_one_line_of_time_per_simulated_second(comparison):
    (scaling,) = scalings(comparison)
    points = scaling.points.set_index(["line", "size"]).seconds.to_dict()
    expected = {(PEER, 10): 5, (PEER, 20): 10, ("fused", 10): 0.5, ("fused", 20): 1}
    assert points == pytest.approx(expected)


def test_cases_that_differ_in_more_than_their_size_are_not_joined(comparison):
    summary = comparison.summary.copy()
    other = {"neurons": 20, "duration_s": 2.0, "model": "other"}
    summary.loc[summary.label == "n20", "parameters"] = json.dumps(other)
    assert scalings(replace(comparison, summary=summary)) == []


def test_an_arm_that_failed_is_not_drawn(comparison):
    summary = comparison.summary.copy()
    summary.loc[summary.role == "fused", "gate"] = "fail"
    (scaling,) = scalings(replace(comparison, summary=summary))
    assert set(scaling.points.line) == {PEER}


def test_a_screen_is_drawn_against_its_widest_option_with_gaps_for_failures(comparison):
    screen = screens(comparison)[0]
    points = screen.points().set_index(["line", "value"]).seconds
    assert screen.axis == "partitions" and list(points.isna()) == [False, True, False] * 2
    assert points["atomics=False", "2"] == 40
