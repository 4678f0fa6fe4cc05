"""Measure the limits of the workload `microcircuit`, and write them into its package.

    python calibration/microcircuit.py

It needs NEST, and takes most of an hour without a GPU. Each run's statistics are kept in
results/, so it can be interrupted, and a line that is added to SETTINGS costs only its own runs.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from fusebench.gate.limits import FALSE_ALARM
from fusebench.workloads.microcircuit import fused, limits, peer
from fusebench.workloads.microcircuit.parameters import WARM_UP_S, Parameters, model_of
from fusebench.workloads.microcircuit.statistics import named, statistics

Run = Mapping[str, float]
KEPT = Path("results/calibration/microcircuit")
FIRST_SEED = 1000  # so that the seeds of the shipped cases had no part in their limits


class Setting(NamedTuple):
    parameters: Parameters
    own_runs: int
    nest_runs: int


SETTINGS = [
    Setting(Parameters(scale=0.1, in_degree_scale=0.1), 64, 19),
    Setting(Parameters(scale=0.2, in_degree_scale=0.2, background="constant"), 32, 5),
    Setting(Parameters(), 24, 0),
    Setting(Parameters(background="constant"), 24, 0),
]


def run(setting: Setting, simulator: str, seed: int) -> Run:
    file = KEPT / f"{limits.key_of(setting.parameters)}, {simulator}, {seed}.json"
    if not file.exists():
        parameters = setting.parameters.model_copy(update={"seed": seed, "record": True})
        if simulator == "nest":
            model = model_of(parameters)
            network = peer.Network(model, seed, peer.least_threads(model))
            network.run(WARM_UP_S, record=False)
            outputs = network.run(parameters.duration_s, record=True).outputs
        else:
            outputs = fused.prepare(parameters, "auto")()
        KEPT.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(statistics(outputs, parameters)))
    found: Run = json.loads(file.read_text())
    return found


def prediction_intervals(
    nest: Sequence[Run], own: Sequence[Run], published: Run
) -> dict[str, tuple[float, float]]:
    """For one more run, if the logarithms are normal. They share the chance of a false alarm.

    A centre is the published value, or else the mean of NEST's runs, or else that of our own.
    The spread is that of all runs, each about its simulator's mean.
    """
    groups, found = [runs for runs in (nest, own) if runs], {}
    freedom = sum(len(runs) - 1 for runs in groups)
    quantile = stdtrit(freedom, 1 - FALSE_ALARM / 2 / len(own[0]))
    for name in own[0]:
        logs = [np.log([x[name] for x in runs]) for runs in groups]
        variance = sum(len(x) * x.var() for x in logs) / freedom
        central = np.log([published[name]]) if name in published else logs[0]
        centre, runs = np.exp(central.mean()), len(central)
        factor = np.exp(quantile * np.sqrt(variance * (1 + 1 / runs)))
        found[name] = float(f"{centre / factor:.5g}"), float(f"{centre * factor:.5g}")
    return found


def measured(setting: Setting) -> dict[str, tuple[float, float]]:
    nest, own = (
        [run(setting, simulator, FIRST_SEED + number) for number in range(count)]
        for simulator, count in (("nest", setting.nest_runs), ("spikefuse", setting.own_runs))
    )
    published = named("rate_hz", model_of(setting.parameters).published_rates_hz)
    return prediction_intervals(nest, own, published if setting.parameters == Parameters() else {})


if __name__ == "__main__":
    blocks = []
    for setting in SETTINGS:
        lines = (f'    "{name}": {list(ends)}' for name, ends in measured(setting).items())
        blocks.append(
            f'  "{limits.key_of(setting.parameters)}": {{\n' + ",\n".join(lines) + "\n  }"
        )
    limits.FILE.write_text("{\n" + ",\n".join(blocks) + "\n}\n")
