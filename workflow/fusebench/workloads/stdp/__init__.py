"""Plastic synapses with delays: Brian2, Brian2CUDA and GeNN against `spikefuse.stdp`."""

from fusebench import Deferred, Workload
from fusebench.workloads.common import delayed
from fusebench.workloads.stdp.parameters import STATES, Parameters, check

WORKLOAD = Workload(
    description=(
        "Poisson inputs that drive neurons through plastic synapses, after Song, Miller and Abbott "
        "(2000), as in Brian2CUDA's benchmarks, but with the neurons' spikes recorded. Every arm "
        "has the same synapses and first weights, drawn before timing. A statistical gate "
        "cannot tell this network's delays apart, since delayed Poisson inputs are still Poisson."
    ),
    parameters=Parameters,
    check=check,
    gate=delayed.gate(__name__, STATES),
    fixture=delayed.noise,
    redraw=delayed.other_noise,
    reference=Deferred(f"{__name__}.fused", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    simulated_seconds=lambda duration_s: duration_s,
    size_parameter="input_count",
    arms=delayed.arms(__name__, threads_per_spike=1),  # GeNN's rows have one synapse each
)
