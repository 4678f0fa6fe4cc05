"""Scripts against Brian's runtime. `make test-brian` runs Brian's own tests as well."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from spikefuse import runtime
from spikefuse.engine import execution

PLASTIC = """
cells = NeuronGroup(70, '''
    dv/dt = (drive(t, i % 2) + bias - v + 0.02 * exp(4 * v) + gap + g) / (5 * ms) : 1
        (unless refractory)
    dg/dt = -g / (3 * ms) : 1
    gap : 1
    bias : 1''', threshold='v > 1', reset='v = -0.1 * (i // 7 % 3)', refractory='(1 + i % 3) * ms',
    method='rk2')
drive = TimedArray([[1.2, 0.7], [0.9, 1.6], [1.5, 1.1]], dt=7 * ms)
cells.v, cells.bias = 'rand()', '0.3 * rand()'
learning = Synapses(cells[10:60], cells[5:], '''
    w : 1
    dx/dt = -x / (10 * ms) : 1 (event-driven)
    dy/dt = -y / (8 * ms) : 1 (clock-driven)''',
    on_pre='g += w; x += 0.01; w = clip(w - y, 0, 0.1)', on_post='y += 0.01; w += x',
    method='exact')
learning.connect(p=0.2)
learning.w, learning.delay = '0.1 * rand()', '3 * ms * rand()'
fixed = Synapses(cells, cells, 'w : 1', on_pre={'fast': 'v -= 0.02', 'slow': 'g += w * bias_pre'})
fixed.connect(p=0.1)
fixed.w, fixed.fast.delay, fixed.slow.delay = 'randn() / 5', 'ms * rand()', '(2 + 2 * rand()) * ms'
gaps = Synapses(cells, cells, 'gap_post = 0.05 * (v_pre - v_post) : 1 (summed)')
gaps.connect('abs(i - j) == 1')
spikes, rate = SpikeMonitor(cells[3:], 'g'), PopulationRateMonitor(cells[:50])
trace = StateMonitor(cells[20:], ['v', 'g'], record=[49, 0, 7], dt=0.3 * ms, when='end')
weights = StateMonitor(learning, ['w', 'v_post'], record=[5, 1])
"""
RESULTS = """
results = [spikes.i, spikes.t, spikes.g, spikes.count, rate.rate, rate.t, trace.v, trace.g, trace.t,
           weights.w, weights.v_post, learning.w, cells.v, [magic_network.t]]
"""


def test_spikes_in_flight_outlast_runs_changes_and_restores(agrees, tmp_path):
    agrees(f"""{PLASTIC}
run(6 * ms)
store(filename={str(tmp_path / "state")!r})
run(3 * ms)
restore(filename={str(tmp_path / "state")!r})
fixed.w, learning.delay = '-w', 'delay / 2'
cells.v[:5] = 0.99
run(0.6 * ms)
run(12 * ms)
{RESULTS}""")


@pytest.mark.parametrize("when", ["start", "synapses", "end"])
def test_a_checkpoint_within_a_run_has_the_spikes_in_flight_then(agrees, when):
    agrees(f"""{PLASTIC}
fixed.slow.order = 1  # so that a checkpoint can lie between two pathways
@network_operation(dt=3.5 * ms, when={when!r})
def checkpoint(t):
    if 7 * ms <= t + 0.01 * ms < 8 * ms:
        store()

run(5 * ms)
run(5 * ms)
restore()
checkpoint.active = False
run(5 * ms)
{RESULTS}""")


def spike_in_flight(brian, delay_ms):
    """At 2 ms, in steps of 0.1 ms. It left at 1 ms, and the cell notes when it arrives."""
    clock, delay = brian.Clock(0.1 * brian.ms), delay_ms * brian.ms
    source = brian.SpikeGeneratorGroup(1, [0], [1] * brian.ms, clock=clock)
    cell = brian.NeuronGroup(1, "arrival : second", clock=clock)
    synapses = brian.Synapses(source, cell, on_pre="arrival += t", delay=delay, clock=clock)
    synapses.connect()
    network = brian.Network(source, cell, synapses)
    network.run(2 * brian.ms, namespace={})
    return network, clock, cell


@pytest.mark.parametrize("stored_ms", [0.1, 0.025])
def test_a_restored_spike_arrives_in_time_whatever_dt_came_between(brian, stored_ms):
    network, clock, cell = spike_in_flight(brian, 5)
    clock.dt = stored_ms * brian.ms
    network.store()
    for step_ms in (0.1, 0.05, 0.025, 0.1, 0.5):
        network.restore()
        clock.dt = step_ms * brian.ms
        network.run(20 * brian.ms, namespace={})
        assert cell.arrival_[0] == pytest.approx(6e-3)


def test_a_store_at_a_coarser_dt_moves_no_spike_in_flight(brian):
    network, clock, cell = spike_in_flight(brian, 5.3)
    clock.dt = brian.ms
    network.store()
    clock.dt = 0.1 * brian.ms
    network.run(10 * brian.ms, namespace={})
    assert cell.arrival_[0] == pytest.approx(6.3e-3)


def test_a_restore_takes_back_synapses_that_were_added(agrees):
    agrees(f"""{PLASTIC}
store()
learning.connect(i=2, j=[0, 1])
run(3 * ms)
restore()
run(12 * ms)
{RESULTS}""")


def test_fewer_delays_than_synapses_are_refused(brian):
    queue = brian.get_device().spike_queue(0, 3)
    with pytest.raises(ValueError, match="3 synapses were restored onto 2 delays"):
        queue.prepare(np.array([1e-3, 2e-3]), 1e-4, np.arange(3))


def test_noise_follows_a_seed_and_a_checkpoint_within_a_run(brian):
    def steer(t):
        if t > 0.9 * brian.ms:
            brian.seed(1)
        if 1.9 * brian.ms < t < 2.1 * brian.ms:
            network.store("seeded")

    cells = brian.NeuronGroup(3, "x : 1")
    cells.run_regularly("x = rand()")
    trace = brian.StateMonitor(cells, "x", record=True, when="end")
    steering = brian.NetworkOperation(steer, dt=brian.ms, order=-2)
    storing = brian.NetworkOperation(lambda: network.store(), dt=0.7 * brian.ms, order=-1)
    network = brian.Network(cells, trace, steering, storing)
    network.run(3 * brian.ms, namespace={})
    whole = trace.x[:].copy()
    assert len(np.unique(whole)) == 60 and np.array_equal(whole[:, 10:20], whole[:, 20:])
    steering.active = storing.active = False
    for name in ("default", "seeded"):
        network.restore(name, restore_random_state=True)
        network.run(3 * brian.ms - network.t, namespace={})
        assert np.array_equal(trace.x, whole)


def test_what_would_go_wrong_within_a_run_is_refused(brian):
    def report(_, done, *rest):
        if done:
            network.store()

    one = brian.NeuronGroup(1, "z : 1")
    cells = brian.NeuronGroup(4, "z : 1 (linked)\nsame = z : 1", threshold="True", reset="")
    one.z, cells.z = 7, brian.linked_var(one, "z")
    linked, spikes = (brian.SpikeMonitor(cells, name) for name in ("z", "same"))
    network = brian.Network(cells, linked, spikes, brian.NetworkOperation(lambda: None))
    with pytest.raises(NotImplementedError, match="the linked variable `z`; record a subexp"):
        network.run(brian.ms, namespace={})
    linked.active = False
    network.run(0.1 * brian.ms, namespace={}, report=report)
    assert spikes.same[:].tolist() == [7] * 4
    with pytest.raises(NotImplementedError, match="`store` a network in a `report`"):
        network.run(brian.ms, namespace={}, report=report, report_period=0 * brian.ms)
    network.add(brian.NetworkOperation(lambda: network.restore()))
    with pytest.raises(NotImplementedError, match="`restore` a network during its run"):
        network.run(brian.ms, namespace={})


def test_another_dt_within_a_run_is_refused(brian):
    cell = brian.NeuronGroup(1, "dv/dt = 1 / ms : 1", method="euler", dt=0.1 * brian.ms)
    halve = brian.NetworkOperation(lambda: setattr(cell.clock, "dt", cell.clock.dt / 2), name="op")
    with pytest.raises(NotImplementedError, match="`op`: it needs another `dt` during a run"):
        brian.Network(cell, halve).run(brian.ms, namespace={})


def test_python_code_sees_and_changes_each_step_in_the_schedule_s_order(agrees):
    agrees("""
cells = NeuronGroup(40, 'dv/dt = rate : 1\\nrate : Hz\\ntotal : 1 (shared)\\nheard : integer',
                    threshold='v > 1', reset='v = 0', method='euler')
cells.rate = '(200 + 37 * i) * Hz'
cells.run_regularly('old = total; total += 1; v += old / 1000', dt=0.25 * ms)
back = Synapses(cells, cells, 'w : integer', on_pre='heard_pre += w', delay=0.4 * ms)
back.connect('j == (i * 7) % 40')
trace, seen = StateMonitor(cells, 'v', record=True), []

@network_operation(when='after_thresholds', dt=0.2 * ms)
def steer(t):
    seen.append([t / ms, len(cells.spikes), len(trace.t), cells.v[39], cells.total[:]])
    back.w = len(seen)
    cells.v[0] = 0.5
    if t > 4 * ms:
        stop()

run(10 * ms)
results = [seen, trace.v, cells.heard, [magic_network.t]]
""")


def test_expressions_and_the_user_s_functions_mean_what_they_do_in_python(agrees):
    agrees("""
@implementation('cpp', 'static inline double half(double x) { return _clip(x, 0, 9) / 2; }',
                dependencies={'_clip': DEFAULT_FUNCTIONS['clip']})
@check_units(x=1, result=1)
def half(x):
    return np.clip(x, 0, 9) / 2

cells = NeuronGroup(9,
    'a : 1\\nb : 1\\nnew : integer\\nc : 1\\nflag : boolean\\nother : 1 (linked)')
cells.other = linked_var(cells, 'c', index=np.arange(9)[::-1].copy())
cells.c = 'i - 3.5'
cells.run_regularly('''
    flag = i % 3 == 0 or not (i < 7)
    new = (i - 4) // 3 + (i - 4) % 3 * 10 + int(c) * 100 + sign(i - 2) * abs(i - 5) ** 2
    a = i / 2 + c % -2 + c // 0.75 + half(other) * int(flag) + exprel(c - 0.5) + 2 ** -c
    b += timestep(t, 0.2 * ms) + clip(i, 1.5, 6) + arctan(c) + floor(c) ** 3''')
run(0.5 * ms)
results = [cells.a, cells.b, cells.new, cells.flag]
""")


def test_noise_follows_the_seed_and_not_the_cuts_between_runs(brian):
    def noisy(seed, *runs):
        network.restore()
        if seed:
            brian.seed(seed)
        for steps in runs:
            network.run(steps * brian.defaultclock.dt, namespace={})
        return np.array([cells.v[:], cells.few[:], cells.many[:]])

    cells = brian.NeuronGroup(3000, "dv/dt = xi / sqrt(ms) : 1\nfew : 1\nmany : 1", method="euler")
    inputs = [
        brian.PoissonInput(cells, name, count, 100 * brian.Hz, 1)
        for name, count in (("few", 50), ("many", 2000))
    ]
    network = brian.Network(cells, inputs)
    network.store()
    whole = noisy(1, 10)
    np.testing.assert_allclose(whole.mean(1), [0, 5, 200], atol=0.1, rtol=0.01)
    np.testing.assert_allclose(whole.var(1), [1, 4.95, 198], rtol=0.1)
    np.testing.assert_array_equal(noisy(1, 3, 7), whole)
    assert not (noisy(None, 10)[0] == whole[0]).any() and not (noisy(2, 10)[0] == whole[0]).any()


def test_another_run_constant_or_network_compiles_nothing(brian, monkeypatch):
    sources = set()
    for name in ("load_cpu", "load_cuda"):
        load = getattr(runtime, name)
        monkeypatch.setattr(runtime, name, lambda x, *rest, f=load: sources.add(x) or f(x, *rest))
    for size, tau in ((10, 10), (12, 20)):
        cells = brian.NeuronGroup(size, "dv/dt = (drive(t) - v) / tau : 1", method="euler")
        network = brian.Network(cells, brian.StateMonitor(cells, "v", record=True))
        for level in (1, 2):
            drive = brian.TimedArray([level] * level, dt=level * brian.ms)
            network.run(0.1 * brian.ms, namespace={"tau": tau * brian.ms, "drive": drive})
        assert cells.v[0] == pytest.approx(0.3 / tau - (0.1 / tau) ** 2)
    assert len(sources) == 1


def test_progress_is_reported_and_a_profile_names_the_objects(brian, monkeypatch):
    monkeypatch.setattr(execution, "LAUNCH_SECONDS", 0)
    cells, shares = brian.NeuronGroup(2, "dv/dt = 1 / second : 1", name="cells"), []
    network = brian.Network(cells)
    report = {"report": lambda _, done, *rest: shares.append(done), "report_period": 0 * brian.ms}
    network.run(30 * brian.ms, profile=True, namespace={}, **report)
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1) and len(set(shares)) > 3
    assert network.profiling_info[0][0] == "cells_stateupdater"


@pytest.mark.parametrize("kernel_device", ["cpu"], indirect=True)
def test_what_cannot_run_is_refused_by_name_before_any_step(brian):
    @brian.check_units(x=1, result=1)
    def python_only(x):
        return x

    soma = brian.Soma(diameter=30 * brian.um)
    for group, feature in (
        (brian.NeuronGroup(1, "dv/dt = -v / ms : 1", method="gsl", name="a"), "GSL"),
        (
            brian.SpatialNeuron(soma, "Im = 0 * amp / meter**2 : amp / meter**2", name="b"),
            "multicomp",
        ),
        (brian.NeuronGroup(1, "dv/dt = f(v) / ms : 1", method="euler", name="c"), "function `f`"),
    ):
        network = brian.Network(group)
        with pytest.raises(NotImplementedError, match=f"cannot run `{group.name}.*{feature}"):
            network.run(brian.ms, namespace={"f": python_only})
        assert network.t == 0 * brian.ms


@pytest.mark.parametrize("as_in_a_notebook", [False, True])
def test_ctrl_c_ends_a_long_run_with_a_whole_state(as_in_a_notebook):
    pytest.importorskip("brian2")
    script = f"""
from brian2 import *
import signal
if {as_in_a_notebook}:
    signal.signal(signal.SIGINT, signal.default_int_handler)
import spikefuse.brian
set_device("spikefuse")
cells = NeuronGroup(2, "dv/dt = 1 / second : 1", method="euler")
tell = lambda elapsed, done, *rest: done and print("running", flush=True)
try:
    run(1e8 * second, report=tell, report_period=0 * second)
    assert not {as_in_a_notebook}
except KeyboardInterrupt:
    assert {as_in_a_notebook}
assert 0 < defaultclock.t_ < 1e8 and abs(cells.v[0] / defaultclock.t_ - 1) < 1e-6
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 0
        finally:
            process.kill()


def test_synapses_made_between_runs_miss_earlier_spikes_and_none_can_be_made_in_one(brian):
    source = brian.SpikeGeneratorGroup(1, [0], [0] * brian.ms)
    cells = brian.NeuronGroup(5000, "v : 1")
    synapses = brian.Synapses(source, cells, on_pre="v += 1", delay=0.3 * brian.ms, name="s")
    synapses.connect(i=0, j=0)
    network = brian.Network(source, cells, synapses)
    network.run(0.2 * brian.ms, namespace={})
    synapses.connect()
    network.run(0.2 * brian.ms, namespace={})
    assert np.flatnonzero(cells.v[:]).tolist() == [0] and cells.v[0] == 1
    network.add(brian.NetworkOperation(lambda: synapses.connect(), name="grow"))
    with pytest.raises(NotImplementedError, match=r"`grow`.*`s\.\w+` to change its size"):
        network.run(0.2 * brian.ms, namespace={})


def test_a_linked_index_out_of_range_and_new_spikes_within_a_run_are_errors(brian):
    source = brian.SpikeGeneratorGroup(2, [0], [9] * brian.ms, name="source")
    held = brian.NeuronGroup(3, "x : 1")
    cells = brian.NeuronGroup(2, "y : 1 (linked)\nk : integer", name="cells")
    cells.y = brian.linked_var(held, "x", index="k")
    cells.run_regularly("y += 1")
    network = brian.Network(source, held, cells)
    cells.k = [2, 2]
    network.run(0.3 * brian.ms, namespace={})
    assert held.x[:].tolist() == [0, 0, 6]
    cells.k = [2, 3]
    with pytest.raises(IndexError, match=r"`cells_run_regularly` lies outside its array of 3"):
        network.run(0.1 * brian.ms, namespace={})
    cells.k = 0
    network.add(brian.NetworkOperation(lambda: source.set_spikes([1], [8] * brian.ms)))
    with pytest.raises(NotImplementedError, match="new spikes for `source`"):
        network.run(0.1 * brian.ms, namespace={})
