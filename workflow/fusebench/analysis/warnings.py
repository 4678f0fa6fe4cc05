"""What a reader should know about an arm's figures, though it does not fail the run."""

from collections.abc import Iterator, Mapping

import pandas as pd

_SLOWED = "thermal|hardware slowdown|power brake"  # a power cap is normal under load


def warnings_about(arm: str, finished: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """`finished` holds each arm's finished samples of one case."""
    own = finished[arm]
    if own.empty or own.role.iloc[0] == "control":
        return
    for name, other in finished.items():
        if name == arm:
            break
        if len(other) and _same_code(own, other):
            yield (
                f"{name} and {arm} loaded the same code, so only a setting or noise can tell "
                "them apart"
            )
    if (own.other_processes > 0).any():
        yield "another process was on the GPU during the timing"
    if own.mps.any():
        yield "the GPU ran under MPS"
    if own.throttle_reasons.str.contains(_SLOWED).any():
        yield "the GPU was throttled during the timing"
    is_fixed_program = own.self_timed.all() and not own.redraw_shows.any()  # nothing to probe
    if not (own.probed.any() or is_fixed_program):
        yield f"{arm} was not probed, so only its timed outputs and its inputs were checked"


def _same_code(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    one, other = first.iloc[0], second.iloc[0]
    meant_to_differ = one.use == other.use and one.origin != other.origin
    shared = set(first.code_digest.dropna()) & set(second.code_digest.dropna())
    return bool(meant_to_differ and other.role != "control" and shared)
