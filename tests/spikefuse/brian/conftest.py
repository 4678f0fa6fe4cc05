import pytest


@pytest.fixture
def brian(kernel_device):
    """Brian2 with the device chosen, and a few workers even for small models."""
    b2 = pytest.importorskip("brian2")
    import spikefuse.brian  # noqa: F401

    before = dict(b2.prefs)
    b2.prefs.codegen.target = "numpy"
    b2.prefs.devices.spikefuse.device, b2.prefs.devices.spikefuse.workers = kernel_device, 2
    b2.set_device("spikefuse")
    yield b2
    b2.defaultclock.dt = 0.1 * b2.ms
    b2.set_device("runtime")
    for name, value in before.items():
        b2.prefs[name] = value


@pytest.fixture
def agrees(brian):
    """Runs a script here and on Brian's runtime, and compares what it leaves in `results`."""
    import numpy as np

    def check(script):
        found = []
        for device in ("spikefuse", "runtime"):
            brian.set_device(device)
            brian.start_scope()
            brian.defaultclock.dt = 0.1 * brian.ms
            brian.seed(3)
            names = {}
            exec(f"from brian2 import *\n{script}", names)
            found.append([np.array(x, dtype=float) for x in names["results"]])
        for at, (own, expected) in enumerate(zip(*found, strict=True)):
            assert expected.any(), f"result {at} shows nothing"
            np.testing.assert_allclose(own, expected, rtol=1e-9, err_msg=f"result {at}")

    return check
