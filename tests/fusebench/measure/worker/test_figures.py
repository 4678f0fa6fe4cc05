import base64

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusebench import Arm, Boxes, Raster, Workload
from fusebench.api.stored import Stored, save_arrays
from fusebench.measure.worker.figures import MOST_SPIKES, figures_of, reduced
from fusebench.report import plots


@given(spikes=st.integers(0, 40_000), neurons=st.integers(1, 3000))
def test_a_raster_keeps_whole_trains_of_few_enough_neurons(spikes, neurons):
    neuron = np.random.default_rng(0).integers(neurons, size=spikes)
    found = reduced(Raster(np.arange(spikes), neuron, {"all": neurons}))
    assert found["t_ms"] == np.flatnonzero(neuron % found["every"] == 0)[:MOST_SPIKES].tolist()
    assert (found["every"] == 1) == (spikes <= MOST_SPIKES)


def test_boxes_leave_out_what_is_not_finite_and_their_text_stays_text():
    found = reduced(Boxes({"<b>$x$": [*range(101), np.nan], "none": [np.inf]}))
    assert (found["percentiles"], found["means"]) == ([[5, 25, 50, 75, 95]], [50])
    svg = base64.b64decode(plots.boxes({"a": found}, "rate", ["a"]).partition(",")[2]).decode()
    assert "&lt;b&gt;$x$" in svg and ">none<" not in svg


@pytest.mark.parametrize("figures", [lambda y: {"y": y}, lambda z: {}])
def test_a_figure_that_cannot_be_drawn_costs_no_sample(tmp_path, capsys, figures):
    save_arrays(tmp_path / "timed", {"y": np.ones(3)})
    workload = Workload(
        fixture=dict, reference=dict, arms={"a": Arm("fused", dict)}, figures=figures
    )
    assert figures_of(workload, {}, Stored(tmp_path / "timed")) == []
    assert "figures are left out" in capsys.readouterr().err
