"""Every way of delivery against a stepper that runs one synapse at a time.

All values are small multiples of 1/4, so no order of additions rounds and results must be equal.
"""

from collections import defaultdict
from unittest.mock import patch

import numpy as np
import pytest

from spikefuse import engine
from spikefuse.engine import execution, lowering, recording

STEPS = 150
STATE = ("v", "counted", "weighted", "plastic", "ordered", "sent", "total", "hits")
ON_PRE = {
    "counted": "counted_post += unit",
    "weighted": "weighted_post += w * unit;",
    "weighted_too": "weighted_post += w * unit;",
    "plastic": "plastic_post += x; x = fmod(x + 1, 4); hits_post += 1;",
    "ordered": "ordered_post = fmod(3 * ordered_post + w, 64)",
    "both_sides": "sent_pre = fmod(2 * sent_pre + sent_post + w, 32)",
}


def draw(seed, size, count, delays):
    rng = np.random.default_rng(seed)
    pathways = {
        name: {
            "sources": rng.integers(size, size=count),
            "targets": rng.integers(size, size=count) // rng.choice([1, 1, 7]),
            "delay": rng.integers(*delays, size=count),
            "w": rng.integers(-8, 9, size=count) / 4,
        }
        for name in ON_PRE
    }
    return rng.integers(1, 12, size=size) / 4, pathways


def describe(drive, pathways):
    cells = engine.Population(
        len(drive),
        state=dict.fromkeys(STATE, 0),
        parameters={"drive": drive},
        integers=["hits"],
        update="""
            const real input = floor(fabs(counted + weighted + plastic + total));
            if (!refractory) v += drive + fmod(input, 2);
        """,
        threshold="v > 20",
        reset="v = 0",
        refractory_ms=2,
    )
    synapses = {
        name: engine.Synapses(
            cells,
            cells,
            x["sources"],
            x["targets"],
            delay_ms=x["delay"],
            parameters={"w": x["w"], "unit": 0.5 if name == "counted" else 2},
            state={"x": 1},
            on_pre=ON_PRE[name],
            **(
                {
                    "on_post": "x = 0.25",
                    "update": "if (step % 9 == 0) x += 1",
                    "summed": {"total": "x * v_pre"},
                }
                if name == "plastic"
                else {}
            ),
        )
        for name, x in pathways.items()
    }
    return cells, synapses


def step_plainly(drive, pathways):
    s = {name: np.zeros(len(drive)) for name in STATE}
    learning = pathways["plastic"]
    x, wake, spikes, due = np.ones(len(learning["w"])), np.zeros(len(drive)), [], defaultdict(list)
    for step in range(STEPS):
        s["total"] = np.bincount(learning["targets"], x * s["v"][learning["sources"]], len(drive))
        input_ = np.abs(s["counted"] + s["weighted"] + s["plastic"] + s["total"]) // 1 % 2
        s["v"] += (step >= wake) * (drive + input_)
        x += step % 9 == 0
        fired = np.flatnonzero((s["v"] > 20) & (step >= wake))
        wake[fired] = step + 2
        spikes += [(step, neuron) for neuron in fired]
        for name, edges in pathways.items():
            for k in (k for neuron in fired for k in np.flatnonzero(edges["sources"] == neuron)):
                due[name, step + edges["delay"][k]].append(k)
            for k in due[name, step]:
                i, j, w = (edges[key][k] for key in ("sources", "targets", "w"))
                if name == "counted":
                    s[name][j] += 0.5
                elif name == "plastic":
                    s[name][j], s["hits"][j], x[k] = (
                        s[name][j] + x[k],
                        s["hits"][j] + 1,
                        (x[k] + 1) % 4,
                    )
                elif name == "ordered":
                    s[name][j] = np.fmod(3 * s[name][j] + w, 64)
                elif name == "both_sides":
                    s["sent"][i] = np.fmod(2 * s["sent"][i] + s["sent"][j] + w, 32)
                else:
                    s["weighted"][j] += 2 * w
        x[np.isin(learning["targets"], fired)] = 0.25
        s["v"][fired] = 0
    return spikes, s, x


def check(drive, pathways, runs=(STEPS,), **options):
    cells, synapses = describe(drive, pathways)
    recorder = engine.SpikeRecorder(cells)
    simulation = engine.Simulation(
        [cells, *synapses.values(), recorder], dt_ms=1, precision="float64", **options
    )
    found = [simulation.run(steps / 1000)[recorder] for steps in runs]
    spikes, state, x = step_plainly(drive, pathways)
    assert len(spikes) > len(drive)
    for trial in range(simulation.trials):
        own = [
            (s, n)
            for run in found
            for t, s, n in zip(run.trial, run.step, run.neuron, strict=True)
            if t == trial
        ]
        assert own == spikes
        for name in STATE:
            np.testing.assert_array_equal(simulation.get(cells, name)[trial], state[name], name)
        np.testing.assert_array_equal(simulation.get(synapses["plastic"], "x")[trial], x)


@pytest.mark.parametrize(
    ("size", "count", "delays", "workers"),
    [
        (1, 3, (0, 3), 1),
        (31, 200, (0, 1), 3),
        (33, 300, (0, 12), 2),
        (200, 900, (5, 40), 3),
        (70, 200, (70, 72), 2),
    ],
)
def test_each_delivery_equals_synapses_run_one_by_one(kernel_device, size, count, delays, workers):
    check(*draw(size, size, count, delays), device=kernel_device, workers=workers)


def test_runs_and_launches_may_end_anywhere(kernel_device, monkeypatch):
    monkeypatch.setattr(execution, "LAUNCH_SECONDS", 0)
    monkeypatch.setattr(recording, "_SPARE_SPIKES", 5)
    check(
        *draw(1, 50, 200, (6, 20)), runs=(1, 3, 140, 6), device=kernel_device, workers=2, trials=1
    )


@pytest.mark.gpu
@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"workers": 132},
        {"multiprocessors": 46, "shared_kib": 99},
        {"trials": 5},
        {"trials": 300},
    ],
)
def test_a_whole_gpu_or_a_part_of_it_gives_the_same(limits):
    size = 100 if limits.get("trials", 1) > 5 else 5000
    check(*draw(2, size, 4 * size, (0, 12)), device="cuda", **limits)


def test_a_burst_longer_than_a_block_s_list_arrives_whole(kernel_device):
    size = 5000
    train = engine.SpikeTrain(size, np.arange(size), np.full(size, 0.1))
    cells = engine.Population(3, state={"fixed": 0, "free": 0})
    given = (train, cells, np.arange(size), np.arange(size) % 2)
    fixed = engine.Synapses(*given, on_pre="fixed_post += 1", delay_ms=np.arange(size) % 3 / 10)
    free = engine.Synapses(*given, on_pre="free_post += i + 0.5")
    simulation = engine.Simulation(
        [train, cells, fixed, free], device=kernel_device, workers=2, precision="float64"
    )
    simulation.run(0.001)
    assert simulation.get(cells, "fixed").tolist() == [[2500, 2500, 0]]
    assert simulation.get(cells, "free").tolist() == [[2499 * 2500 + 1250, 2500**2 + 1250, 0]]


def test_weights_of_any_scale_keep_their_precision(kernel_device):
    weights = np.array([1e-200, 3e-200, 0.1, 0.7, -1e150, 3e150])
    train = engine.SpikeTrain(1, [0], [0])
    cells = engine.Population(3, state={"fixed": 0, "free": 0})
    given = (train, cells, [0] * 6, [0, 0, 1, 1, 2, 2])
    fixed = engine.Synapses(
        *given, parameters={"w": weights}, on_pre="fixed_post += w", delay_ms=[0, 0.1] * 3
    )
    free = engine.Synapses(*given, state={"w": weights}, on_pre="free_post += w")
    simulation = engine.Simulation(
        [train, cells, fixed, free], device=kernel_device, precision="float64"
    )
    simulation.run(0.0002)
    for name in ("fixed", "free"):
        np.testing.assert_allclose(simulation.get(cells, name)[0], [4e-200, 0.8, 2e150], rtol=4e-16)


SPELLINGS = {
    "-= 0.25": -0.5,
    "+= -.25;": -0.5,
    "-= -2.": 4,
    "+= 25e-2": 0.5,
    "-= w": -4,
    "+= -w * 0.5": -2,
    "-= 2 * n": 2**32 - 2,
    "-= scale * w": -2,
}


def test_a_fixed_weight_is_summed_however_it_is_spelled(kernel_device):
    """The other ways of delivery take several times the time and the memory."""
    train = engine.SpikeTrain(1, [0], [0])
    cells = engine.Population(1, state={f"x{at}": 0 for at in range(len(SPELLINGS))})
    given = {"parameters": {"w": [1, 3], "n": [-(2**31), 1], "scale": 0.5}, "integers": ["n"]}
    synapses = [
        engine.Synapses(
            train, cells, [0, 0], [0, 0], on_pre=f"x{at}_post {x}", delay_ms=[0, 0.1], **given
        )
        for at, x in enumerate(SPELLINGS)
    ]
    with patch.object(lowering, "Summed", wraps=lowering.Summed) as summed:
        parts = [train, cells, *synapses]
        simulation = engine.Simulation(parts, device=kernel_device, precision="float64")
        simulation.run(0.0003)
    assert len({call.args[0] for call in summed.call_args_list}) == len(SPELLINGS)
    assert [simulation.get(cells, x).item() for x in cells.state] == list(SPELLINGS.values())
