"""What the workloads of spiking networks share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fusebench import Arm, Deferred, InputError, Tolerance
from fusebench.api.workload import Arrays, Function
from spikefuse import errors
from spikefuse.stepping.memory import require_memory

_OTHER_SEEDS = 2**40  # beyond those of any fixture
_CLUSTER_THREADS = 8 * 1024  # so many can meet without a barrier of the whole grid


@contextmanager
def as_bad_config() -> Iterator[None]:
    try:
        yield
    except errors.InputError as error:
        raise InputError(str(error)) from None


def require_reference_memory(needed_bytes: float) -> None:
    with as_bad_config():
        require_memory("its reference", needed_bytes)


def replicate_seed(noise_seed: int, replicate: int) -> int:
    return int(noise_seed) + replicate * _OTHER_SEEDS


def state_tolerances(states: Sequence[str], precision: str) -> dict[str, Tolerance]:
    """A few roundings. The atol covers only a state that has decayed into the subnormals."""
    rtol = {"float32": 1e-6, "float64": 1e-14}[precision]
    return dict.fromkeys(states, Tolerance(rtol, atol=1e-36))


def barriers(neurons: int, steps: int, shortest_delay: int) -> int:
    """A spike changes no voltage until the step after it arrives."""
    return (steps - 1) // (shortest_delay + 1) if neurons > _CLUSTER_THREADS else 0


def returned_bytes(outputs: Arrays) -> int:
    """The states as they are, and a word for each spike."""
    return sum(4 * len(x) if name == "spikes" else x.nbytes for name, x in outputs.items())


def brian2_arm(
    package: str, prepare: Deferred, skip: Function | None = None, **options: bool
) -> Arm:
    return Arm(
        "peer",
        prepare=prepare,
        build=Deferred(f"{package}.brian", "build"),
        options={"openmp": False, **options},
        skip=skip,
        own_noise=True,
        description="Brian2's C++ standalone with its default flags, always on the host: on one "
        "thread or, with openmp, on all of the process's CPUs. Only its simulation loop is timed.",
    )


def brian2cuda_arm(
    package: str, prepare: Deferred, skip: Function | None = None, **options: bool
) -> Arm:
    return Arm(
        "peer",
        prepare=prepare,
        build=Deferred(f"{package}.brian", "build_for_gpu"),
        device="cuda",
        options={"partitions": 1, **options},
        after_build=["partitions"],
        skip=skip,
        own_noise=True,
        description="Brian2CUDA with its default flags. Only its simulation loop is timed. Its "
        "set-up is shorter than usual, because its many small uploads are joined.",
    )


def genn_arm(package: str, skip: Function | None = None, threads_per_spike: int = 0) -> Arm:
    return Arm(
        "peer",
        prepare=Deferred(f"{package}.genn", "prepare"),
        build=Deferred(f"{package}.genn", "build"),
        options={"threads_per_spike": threads_per_spike, "narrow_indices": True},
        skip=skip,
        own_noise=True,
        description="GeNN with optimised code, on a GPU or on one thread of the CPU. It records "
        "spikes on its device. Only its simulation loop is timed.",
    )
