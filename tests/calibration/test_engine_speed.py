"""The networks of the engine's table of speeds."""

import numpy as np
import pytest
from calibration.engine_speed import NETWORKS, RUN_S, started


@pytest.mark.slow
@pytest.mark.parametrize("network", NETWORKS)
def test_both_forms_of_a_network_fire_alike(network):
    rates_hz = []
    for as_circuit in (False, True):
        (spikes,) = started(network, 4000, as_circuit, device="cpu").run(RUN_S).values()
        rates_hz.append(len(spikes) / 4000 / RUN_S)
    assert 2 < rates_hz[0] < 10
    np.testing.assert_allclose(*rates_hz, rtol=0.2)
