"""The least that one run needs; docs/fusebench/floors.md gives the reasons."""

from fusebench import Needs
from fusebench.workloads.common.simulators import barriers
from fusebench.workloads.microcircuit.limits import expected_rates_hz
from fusebench.workloads.microcircuit.parameters import Parameters, model_of

_STEP_OPERATIONS = 6  # v <- keep v + (gain current + drive), current <- decay current + arrived
_STEP_DEPTH = 1  # a multiply-add waits for the last v
_SYNAPSE_BYTES = 4
_SHORTEST_DELAY = 1


def synaptic_events(parameters: Parameters) -> float:
    """Spikes that reach a target at the expected rates. The background's are not counted."""
    from_each = model_of(parameters).synapse_counts.sum(axis=0)
    return float(from_each @ expected_rates_hz(parameters) * parameters.duration_s)


def needs(parameters: Parameters) -> Needs:
    model, events = model_of(parameters), synaptic_events(parameters)
    steps = round(1000 * parameters.duration_s / model.dt_ms)
    rates_hz = expected_rates_hz(parameters)
    # Rates are skewed, so many neurons stay silent and their synapses are never read.
    read_synapses = model.synapse_counts.sum(axis=0) @ rates_hz.clip(max=1) / 2
    spikes = float(model.sizes @ rates_hz) * parameters.duration_s
    return Needs(
        bytes_moved=_SYNAPSE_BYTES * events,
        bytes_held=_SYNAPSE_BYTES * float(read_synapses),
        operations=_STEP_OPERATIONS * model.neurons * steps + events,
        operations_dtype="float32",
        host_bytes=4 * spikes * parameters.record,
        barriers=barriers(model.neurons, steps, _SHORTEST_DELAY),
        serial_operations=_STEP_DEPTH * steps,
    )
