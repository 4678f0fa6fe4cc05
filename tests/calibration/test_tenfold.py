import math
import re

import pytest
from calibration.tenfold import TENFOLD, rows

from fusebench.api.loading import builtin_names, load_workload
from fusebench.workloads.common.v1 import V1_NEURONS
from fusebench.workloads.connectome.parameters import BRAIN_NEURONS

NEURONS_WITHOUT_A_FILE = {
    "currents": V1_NEURONS,
    "training": V1_NEURONS,
    "connectome": BRAIN_NEURONS,
    "brian": 4000,  # in the script cuba.py
}


@pytest.mark.parametrize("name", builtin_names())
def test_every_workload_has_a_case_of_ten_times_its_size(name):
    settings = load_workload(name).parameters
    default, larger = settings(), settings(**TENFOLD[name])
    growth = math.prod(
        getattr(larger, x) / (getattr(default, x) or NEURONS_WITHOUT_A_FILE[name])
        for x in TENFOLD[name]
    )
    assert growth == pytest.approx(10, rel=1e-3)


def test_a_row_has_both_times_and_their_ratio(device):
    (row,) = rows({"stdp": ({"input_count": 1000}, {"input_count": 10_000})}, device)
    assert re.fullmatch(r"\| `stdp`( \| [\d.]+\s[mµ]?s){2} \| [\d.]+ \|", row)
