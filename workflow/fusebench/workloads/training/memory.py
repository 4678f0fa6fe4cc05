"""The GPU memory that a stock arm needs, its inputs included."""

from fusebench.workloads.training.parameters import RECEPTORS, Parameters

# The fixture's cells start at rest, and then fire at 6 to 10 Hz whatever their number of edges.
_QUIET_STEPS, _SPIKES_PER_STEP = 15, 0.0075


def stock_bytes(
    parameters: Parameters, neurons: int, edges: int, *, is_compiled: bool, recompute: bool
) -> float:
    """The peak of a step. The set-up needs about as much as a short step does."""
    p = parameters
    # The sorted edges, and the weights with their gradient and Adam's moments; then the inputs'.
    network_bytes = 40 * edges + 6000 * neurons
    # A cell's state, and what autograd keeps of each of its steps.
    cell_bytes = p.batch * neurons * (200 + p.steps * (6 if is_compiled else 10))
    if recompute:
        return network_bytes + cell_bytes
    active_edges = edges * p.batch * (p.steps - _QUIET_STEPS) * _SPIKES_PER_STEP
    # Two int64 indices, and a row of the basis.
    each_bytes = 16 + RECEPTORS * (4 if p.dtype == "float32" else 2)
    return network_bytes + cell_bytes + active_edges * each_bytes
