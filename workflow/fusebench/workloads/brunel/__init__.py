"""The network of Brunel and Hakim: Brian2, Brian2CUDA and GeNN against `spikefuse.brunel`."""

from fusebench import Deferred, Workload
from fusebench.workloads.brunel.parameters import STATES, Parameters, check
from fusebench.workloads.common import delayed

WORKLOAD = Workload(
    description=(
        "The sparse inhibitory network of Brunel and Hakim (1999), as in Brian2CUDA's benchmarks, "
        "but with every spike recorded. Every arm has the same synapses, drawn before timing."
    ),
    parameters=Parameters,
    check=check,
    gate=delayed.gate(__name__, STATES),
    fixture=delayed.noise,
    redraw=delayed.other_noise,
    reference=Deferred(f"{__name__}.fused", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    simulated_seconds=lambda duration_s: duration_s,
    arms=delayed.arms(__name__, delivery="auto"),
)
