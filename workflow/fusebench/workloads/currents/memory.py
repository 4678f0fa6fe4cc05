"""The GPU memory that a stock arm needs, its inputs included."""

from typing import Literal, NamedTuple

from fusebench.workloads.common.v1_wiring import CLASS_SHARES, TYPE_COUNT
from fusebench.workloads.currents.parameters import Parameters

StockArm = Literal["gather", "sparse", "per_receptor"]


class Peaks(NamedTuple):
    setup_bytes: float  # of its tensors, without the scratch memory of a sort
    call_bytes: float  # what a report shows as the arm's memory


def stock_peaks(arm: StockArm, parameters: Parameters, neurons: int, edges: int) -> Peaks:
    p, receptors = parameters, parameters.receptors
    dense = p.backward and p.form == "recurrent"
    # Degrees vary widely, so the possible (target, type) pairs fill slowly.
    possible = neurons * (len(CLASS_SHARES) if p.types == "by_class" else TYPE_COUNT)
    pairs = possible * edges / (possible + edges)
    projection_bytes = (4 + 8 * receptors) * pairs
    # The spikes and the currents; backward has a gradient for each.
    activity_bytes = 4 * p.batch * neurons * (p.delay_slots + receptors)
    by_pair_bytes = 8 * p.batch * pairs  # a product, and its copy in another layout
    active_bytes = (20 + 8 * receptors) * p.rate * p.batch * edges

    if arm == "sparse":
        setup = 68 * edges + 22 * receptors * pairs
        # Backward keeps both matrices transposed as well, and cuSPARSE adds 8 bytes an edge.
        held = 40 * edges + 2 * projection_bytes if p.backward else 12 * edges + projection_bytes
        call = held + by_pair_bytes
    elif not dense:
        setup, call = 41 * edges, (24 if p.backward else 16) * edges + active_bytes
    elif arm == "gather":
        setup = 46 * edges + 24 * receptors * pairs
        call = 28 * edges + projection_bytes + max(active_bytes, by_pair_bytes)
    else:
        setup, call = (37 + 4 * receptors) * edges, (24 + 4 * receptors) * edges + active_bytes
    return Peaks(setup + activity_bytes, call + activity_bytes * (1 + p.backward))
