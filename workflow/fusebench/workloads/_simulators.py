"""What the workloads of all network simulators share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fusebench import InputError, Tolerance
from spikefuse import errors

_OTHER_SEEDS = 2**40  # beyond those of any fixture


@contextmanager
def as_bad_config() -> Iterator[None]:
    try:
        yield
    except errors.InputError as error:
        raise InputError(str(error)) from None


def replicate_seed(noise_seed: int, replicate: int) -> int:
    return int(noise_seed) + replicate * _OTHER_SEEDS


def state_tolerances(states: Sequence[str], precision: str) -> dict[str, Tolerance]:
    """A few roundings. The atol covers only a state that has decayed into the subnormals."""
    rtol = {"float32": 1e-6, "float64": 1e-14}[precision]
    return dict.fromkeys(states, Tolerance(rtol, atol=1e-36))
