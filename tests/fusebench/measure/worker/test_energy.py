"""On a made-up clock, with a card that takes 200 W."""

from types import SimpleNamespace

import pytest

from fusebench import SelfTimed
from fusebench.measure.worker.energy import measure_energy
from fusebench.measure.worker.timer import Timer


class Card:
    now = 0.0

    def energy_joules(self):
        return 200 * (self.now // 0.1 * 0.1)  # it counts ten times a second

    def why_no_energy(self):
        return ""

    def measure(self, seconds, claimed=None, monitor=None):
        def call():
            self.now += seconds
            return claimed and SelfTimed(None, claimed)

        timer = Timer(None, lambda: self.now)
        return measure_energy(monitor or self, timer, call, [], seconds, 2)


@pytest.mark.parametrize("seconds", [0.0007, 0.045, 3.33])
def test_a_call_takes_its_share_even_if_it_ends_between_two_counts(seconds):
    assert Card().measure(seconds).joules == pytest.approx(200 * seconds, rel=0.05)


def test_a_call_that_times_itself_has_a_figure_only_if_that_covers_most_of_it():
    assert Card().measure(1, claimed=0.95).joules == pytest.approx(200, rel=0.05)
    assert "outside what is timed" in Card().measure(1, claimed=0.5).missing


def test_without_a_counter_there_is_a_reason_and_no_figure():
    stuck = SimpleNamespace(why_no_energy=str, energy_joules=lambda: 5.0)
    absent = SimpleNamespace(why_no_energy=lambda: "too old")
    assert vars(Card().measure(1, monitor=absent)) == {"joules": None, "missing": "too old"}
    assert "did not advance" in Card().measure(1, monitor=stuck).missing
    assert "only a GPU" in measure_energy(None, Timer(None), int, [], 1, 2).missing
