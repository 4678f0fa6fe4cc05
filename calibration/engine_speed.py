"""Time a step of the engine for two networks, on the whole GPU and within a smaller card's limits.

    python calibration/engine_speed.py

It prints a row for each size: the MiB, the microseconds, and those within the limits. The first of
each pair is for synapses that add to the state, and the second for a circuit. It needs about 30 GiB
on the host.
"""

import gc
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from spikefuse import engine

RTX_4070 = {"multiprocessors": 46, "shared_kib": 99}
RUN_S, STEPS = 0.2, 2000
MOST_HOST_SYNAPSES = 3 * 10**8  # only a circuit's are drawn on the device


def brunel(size: int, as_circuit: bool) -> list[Any]:
    cells = engine.Population(
        size,
        state={"v": 10},
        update="v += 0.005 * (27 - v) + 0.02333 * normal();",
        threshold="v > 20",
        reset="v = 10;",
        refractory_ms=2,
        inputs=["arrived"] if as_circuit else [],
        receive="v -= 0.1 * arrived;" if as_circuit else "",
    )
    synapses = engine.Synapses(
        *(cells, cells, range(size), range(size)),
        count=1000 * size,
        delay_ms=engine.Normal(2, 100, low=0, high=4),  # as good as uniform
        on_pre="arrived_post += 1" if as_circuit else "v_post += -0.1",
    )
    return [cells, synapses]


def cuba(size: int, as_circuit: bool) -> list[Any]:
    cells = engine.Population(
        size,
        state={"v": np.random.default_rng(0).uniform(-60, -50, size), "ge": 0, "gi": 0},
        update="if (!refractory) v += 0.005 * (ge + gi - v - 49); ge *= 0.98; gi *= 0.99;",
        threshold="v > -50",
        reset="v = -60;",
        refractory_ms=5,
        inputs=["excited", "inhibited"] if as_circuit else [],
        receive="ge += 1.62 * excited; gi -= 9 * inhibited;" if as_circuit else "",
    )
    groups = range(size * 4 // 5), range(size * 4 // 5, size)
    codes = ["excited_post += 1", "inhibited_post += 1"]
    codes = codes if as_circuit else ["ge_post += 1.62", "gi_post += -9"]
    synapses = (
        engine.Synapses(cells, cells, sources, range(size), count=80 * len(sources), on_pre=code)
        for sources, code in zip(groups, codes, strict=True)
    )
    return [cells, *synapses]


Network = Callable[[int, bool], list[Any]]
# With the synapses of a neuron, and the sizes. The smaller card has those up to a million neurons.
NETWORKS: dict[Network, tuple[int, list[int]]] = {
    brunel: (1000, [10**4, 10**5]),
    cuba: (80, [10**5, 3 * 10**5, 10**6, 3 * 10**6, 10**7]),
}


def started(network: Network, size: int, as_circuit: bool, **options: Any) -> engine.Simulation:
    parts = network(size, as_circuit)
    simulation = engine.Simulation([*parts, engine.SpikeRecorder(parts[0])], **options)
    assert simulation.is_circuit == as_circuit
    simulation.run(RUN_S)
    return simulation


def step_us(simulation: engine.Simulation) -> float:
    """The best of three runs, each with bringing its sorted spikes to the host."""
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        simulation.run(RUN_S)
        seconds.append(time.perf_counter() - began)
    return 1e6 * min(seconds) / STEPS


def measured(network: Network, size: int, as_circuit: bool) -> list[str]:
    """The MiB that it holds between runs, and its time on each card."""
    import cupy

    if not as_circuit and size * NETWORKS[network][0] > MOST_HOST_SYNAPSES:
        return ["-"] * 3
    gc.collect()
    simulation = started(network, size, as_circuit, device="cuda")
    held_mib = cupy.get_default_memory_pool().used_bytes() / 2**20
    found = [f"{held_mib:,.0f}", f"{step_us(simulation):.3g}"]
    del simulation
    if size > 10**6:
        return [*found, "-"]
    return [*found, f"{step_us(started(network, size, as_circuit, device='cuda', **RTX_4070)):.3g}"]


if __name__ == "__main__":
    for network, (_, sizes) in NETWORKS.items():
        for size in sizes:
            pairs = zip(measured(network, size, False), measured(network, size, True), strict=True)
            print(f"| {network.__name__} | {size:,} |", *(f"{a} / {b} |" for a, b in pairs))
