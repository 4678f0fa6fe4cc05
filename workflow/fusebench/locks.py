"""File locks that keep other work away from a timing. They end with their process."""

import fcntl
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path


def workflow_lock(timing: bool) -> AbstractContextManager[None]:
    """Other jobs share it and a timing job holds it alone, whatever flags Snakemake was given."""
    return _locked(Path("results/timing.lock"), fcntl.LOCK_EX if timing else fcntl.LOCK_SH)


def device_lock(identity: str) -> AbstractContextManager[None]:
    """Makes runs in different folders take turns on one device."""
    return _locked(Path(tempfile.gettempdir()) / f"fusebench-{identity}.lock", fcntl.LOCK_EX)


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[None]:
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
    with path.open() as file:  # read-only, because another user may own it
        fcntl.flock(file, mode)
        yield
