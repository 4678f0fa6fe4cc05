"""A simulator that reports fixed times, so that a screen's winner is known in advance."""

import numpy as np

from fusebench import Arm, SelfTimed, Workload


def fixture(neurons=10, duration_s=2.0, model="plain"):
    return {"x": np.arange(1.0, neurons + 1)}


def peer(x, neurons, partitions=1, atomics=True, profile=False):
    """Best with a partition for every ten neurons. With 3 it is wrong, and 4 and 5 cannot run."""
    if partitions == 4:
        raise RuntimeError("too many <b>partitions</b>")
    if partitions == 5:
        import no_such_simulator  # noqa: F401
    if partitions == 3:
        return SelfTimed(3 * x, 0.001)
    if profile:
        return SelfTimed(2 * x, 0.004, {"neurons": 0.001, "<i>synapses|</i>": 0.002})
    return SelfTimed(2 * x, neurons * (1 + abs(partitions - neurons / 10)) * (1 if atomics else 2))


def fused(x, neurons, block=1):
    return SelfTimed(x + x, neurons / 10 / block)


WORKLOAD = Workload(
    fixture=fixture,
    reference=lambda x: 2 * x,
    simulated_seconds=lambda duration_s: duration_s,
    arms={"peer": Arm("peer", peer), "fused": Arm("fused", fused)},
)
