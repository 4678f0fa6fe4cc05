"""The least that all trials of a call need; docs/fusebench/floors.md gives the reasons."""

import numpy as np

from fusebench import Needs
from fusebench.api.workload import Arrays
from fusebench.workloads.common.simulators import barriers, returned_bytes
from fusebench.workloads.connectome.model import model_of
from fusebench.workloads.connectome.parameters import Parameters

_STEP_OPERATIONS = 5  # v <- c0 + (cg g + cv v), and g <- gd g
_STEP_DEPTH = 3  # of which these wait for the last v


def needs(inputs: Arrays, outputs: Arrays, parameters: Parameters) -> Needs:
    if not parameters.gives_spikes:
        return Needs()  # the outputs do not tell what a screen or a loop had to do
    model, steps, neurons = model_of(inputs), parameters.steps, inputs["neuron_count"]
    spikes = outputs["spikes"]
    trial, step, neuron = spikes[spikes[:, 1] + model.delay_steps < steps].T
    sources, targets = inputs["sources"], inputs["targets"]
    fires, has_states = np.bincount(neuron, minlength=neurons) > 0, "v" in outputs
    # Without their states, neurons that never fire need not be stepped.
    used = fires[sources] & (fires[targets] | has_states)
    sources, targets = sources[used], targets[used]
    deliveries = np.bincount(sources, minlength=neurons)[neuron].sum()

    # Until a spike reaches them, all neurons of a trial share one trajectory.
    updates = -len(spikes) * model.refractory_steps
    for number in range(parameters.trials):
        sent, reached = np.full((2, neurons), steps)
        np.minimum.at(sent, neuron[trial == number], step[trial == number])
        np.minimum.at(reached, targets, sent[sources] + model.delay_steps + 1)
        updates += (steps - reached).sum()
    return Needs(
        operations=_STEP_OPERATIONS * max(0, updates),
        operations_dtype=parameters.precision,
        host_bytes=returned_bytes(outputs),
        atomics=deliveries,
        barriers=barriers(neurons if has_states else fires.sum(), steps, model.delay_steps),
        serial_operations=_STEP_DEPTH * steps,
    )
