"""Both modes against Brian2's C++ standalone, built here with strict flags."""

import numpy as np
import pytest
from tests.support.brains import random_case, random_network, write_case

from spikefuse.connectome import Connectome, Experiment, Model, Simulation
from spikefuse.connectome.exact import diagnose
from spikefuse.connectome.experiment import stimuli

b2 = pytest.importorskip("brian2")
pytestmark = pytest.mark.slow  # each precision is a build
EQUATIONS = """
dv/dt = (rest - v + g) / tau_m : volt (unless refractory)
dg/dt = -g / tau_s : volt (unless refractory)
pause : second
added : volt
"""
STEPS = 1500
RANDOM_CASES = [(1, 0.1), (2, 0.07)]  # seed and dt_ms


def brain(model, sources, targets, counts, cells, **names):
    names |= {"tau_m": 20 * b2.ms, "tau_s": 5 * b2.ms, "kick": 68.75 * b2.mV}
    names |= {key: getattr(model, f"{key}_mv") * b2.mV for key in ("rest", "reset", "threshold")}
    group = b2.NeuronGroup(
        cells,
        EQUATIONS,
        method="linear",
        threshold="v > threshold",
        reset="v = reset; g = 0 * mV",
        refractory="pause",
        namespace=names,
        dt=model.dt_ms * b2.ms,
    )
    group.pause = model.refractory_ms * b2.ms
    delay = model.delay_ms * b2.ms
    synapses = b2.Synapses(
        group, group, "w : volt", on_pre="g += w", delay=delay, clock=group.clock
    )
    synapses.connect(i=sources, j=targets)
    synapses.w = counts * (0.275 * b2.mV)
    return group, synapses, b2.SpikeMonitor(group)


def diagnostic_brain(seed, dt_ms):
    spec, arrays = random_case(seed, steps=STEPS, dt_ms=dt_ms)
    constants, dt = spec["model"], dt_ms * b2.ms
    model = Model(
        rest_mv=constants["resting_potential_mv"],
        reset_mv=constants["reset_potential_mv"],
        threshold_mv=constants["threshold_mv"],
        delay_ms=18 * dt_ms,
        refractory_ms=22 * dt_ms,
        dt_ms=dt_ms,
    )
    group, *_ = parts = brain(
        model,
        *(arrays[name] for name in ("src", "dst", "signed_raw")),
        len(arrays["nodes"]),
        requests=b2.TimedArray(arrays["requests"].astype(float), dt),
        external=b2.TimedArray(arrays["external_mv"] * b2.mV, dt),
    )
    group.v, group.g = arrays["initial_v_mv"] * b2.mV, arrays["initial_g_mv"] * b2.mV
    # A TimedArray is float64. Passing through `added` rounds it to the working type.
    group.run_regularly("added = kick * requests(t, i); v += added", when="before_thresholds")
    group.run_regularly("added = external(t, i); g += added", when="after_synapses")
    return (*parts, b2.StateMonitor(group, ["v", "g"], record=True, when="end"))


def driven_brain():
    """Brian2 gets our kicks as a table, and adds each edge on its own."""
    connectome = Connectome(random_network(300))
    drive = Experiment(activate=range(15), rate_hz=200, activate2=[20, 21], silence=[3, 50])
    (stimulus,) = stimuli([drive], connectome, Model())
    table = np.zeros((STEPS, 300))
    table[:, stimulus.driven] = stimulus.kicks(0, 0, 0, STEPS)
    sources = np.repeat(np.arange(300), np.diff(connectome.starts))
    counts = connectome.counts * ~np.isin(sources, stimulus.silenced)
    kicked = b2.TimedArray(table, 0.1 * b2.ms)
    group, *_ = parts = brain(Model(), sources, connectome.targets, counts, 300, kicked=kicked)
    group.v, group.pause = -52 * b2.mV, 2.2 * ~stimulus.mask(300, "driven") * b2.ms
    group.run_regularly("v += kick * kicked(t, i)", when="synapses")
    return (connectome, drive), parts


@pytest.fixture(scope="module", params=["float32", "float64"])
def brian(request, tmp_path_factory):
    """One build for each precision holds all the networks."""
    b2.prefs.core.default_float_dtype = np.dtype(request.param).type
    b2.prefs.codegen.cpp.extra_compile_args_gcc = ["-w", "-O1", "-ffp-contract=off", "-std=c++11"]
    b2.prefs.devices.cpp_standalone.extra_make_args_unix = ["-j2"]
    b2.set_device("cpp_standalone", directory=str(tmp_path_factory.mktemp("brian")))
    diagnostic = {case: diagnostic_brain(*case) for case in RANDOM_CASES}
    setting, driven = driven_brain()
    b2.Network(driven, *diagnostic.values()).run(STEPS * 0.1 * b2.ms, namespace={})
    yield request.param, diagnostic, setting, driven
    b2.device.reinit()
    b2.set_device("runtime")


def spikes_of(monitor, dt_ms):
    steps = np.rint(monitor.t_[:] / (dt_ms * 1e-3)).astype(int)
    return [steps[steps < STEPS].tolist(), monitor.i[:][steps < STEPS].tolist()]


@pytest.mark.parametrize(("seed", "dt_ms"), RANDOM_CASES)
def test_exact_mode_equals_brian_on_every_step(brian, seed, dt_ms, tmp_path, device):
    precision, diagnostic, *_ = brian
    *_, spikes, states = diagnostic[seed, dt_ms]
    spec, arrays = random_case(seed, steps=STEPS, dt_ms=dt_ms)
    arrays["nodes"] = np.arange(len(arrays["nodes"]), dtype=np.int32)
    diagnose(
        write_case(tmp_path / "case", spec, arrays), tmp_path / "out", precision, device=device
    )
    ours = np.load(tmp_path / "out/state.npz")
    assert ours["counts"].sum() > 2 * ours["request_accepted"].sum() > 0
    assert [ours["step"].tolist(), ours["neuron_idx"].tolist()] == spikes_of(spikes, dt_ms)
    for place, theirs in enumerate([states.v_, states.g_]):
        assert ours["history"][:, place].tobytes() == theirs[:, :STEPS].T.tobytes()


def test_fast_mode_gives_brians_spikes(brian, way):
    precision, _, setting, (group, _, monitor) = brian
    ours = Simulation(*setting, precision=precision, **way)
    spikes = ours.run(STEPS * 1e-4)
    assert len(spikes) > 3 * np.count_nonzero(spikes.neuron < 15)
    assert [spikes.step.tolist(), spikes.neuron.tolist()] == spikes_of(monitor, 0.1)
    atol = {"float32": 1e-6, "float64": 1e-15}[precision]
    np.testing.assert_allclose(ours.v[0, 0], group.v_[:], rtol=0, atol=atol)
    np.testing.assert_allclose(ours.g[0, 0], group.g_[:], rtol=0, atol=atol)
