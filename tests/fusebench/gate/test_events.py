import numpy as np
import pytest

from fusebench.gate.events import first_divergence

EXPECTED = [[0, 5, 1], [0, 90, 2], [1, 7, 3]]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (EXPECTED[:1], "at step 7, trial 1, neuron 3, where it lacks an event (1 events for 3)"),
        ([*EXPECTED, [0, 90, 2]], "at step 90, trial 0, neuron 2, where it has an event that"),
        (np.zeros((0, 3), int), "at step 5, trial 0, neuron 1, where it lacks"),
        (EXPECTED[::-1], "in another order"),
    ],
)
def test_the_earliest_step_of_any_trial_is_named(events, message):
    columns = ["trial", "step", "neuron"]
    assert message in first_divergence(np.array(events), np.array(EXPECTED), columns)


def test_an_array_of_another_form_is_left_to_the_plain_comparison():
    assert first_divergence(np.arange(3), np.array(EXPECTED), ["trial", "step", "neuron"]) == ""
