"""Runs of the Brunel-Hakim and STDP simulators, and of Brian2 beside them."""

import numpy as np
import pytest

DELAYS = ["homogeneous", "narrow", "heterogeneous"]


def outcome(simulation, *steps):
    """Spikes and states after runs of those lengths."""
    runs = [simulation.run(count * 1e-4) for count in steps]
    found = {x: np.concatenate([getattr(run, x) for run in runs]) for x in ("step", "neuron")}
    states = [x for x in ("v", "g", "weights") if hasattr(simulation, x)]
    return found | {x: getattr(simulation, x) for x in states}


def assert_same(found, expected):
    assert len(expected["step"]) > 0
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, name, strict=True)


def brian_in_numpy():
    """Its NumPy target computes in float64 and needs no build."""
    b2 = pytest.importorskip("brian2")
    b2.set_device("runtime")
    b2.prefs.codegen.target, b2.prefs.core.default_float_dtype = "numpy", np.float64
    b2.defaultclock.dt = 0.1 * b2.ms
    return b2


def recorded(monitor):
    steps = np.rint(monitor.t_[:] / 1e-4).astype(np.int32)
    return {"step": steps, "neuron": monitor.i[:].astype(np.int32)}
