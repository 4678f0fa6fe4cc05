"""File locks that keep other work away. They end with their process, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

_taken_ahead: dict[str, int] = {}  # the descriptor of each device's lock


def device_lock(identity: str) -> AbstractContextManager[int]:
    """Makes runs in different folders take turns on one device."""
    if identity in _taken_ahead:
        return nullcontext(_taken_ahead[identity])
    return locked(_file_of(identity), fcntl.LOCK_EX, "the CPU" if identity == "cpu" else identity)


@contextmanager
def device_if_free(identity: str) -> Iterator[bool]:
    """Whether this process got the device's lock at once. It then has it in `device_lock` too."""
    with ExitStack() as stack:
        with suppress(BlockingIOError):
            lock = locked(_file_of(identity), fcntl.LOCK_EX | fcntl.LOCK_NB)
            _taken_ahead[identity] = stack.enter_context(lock)
            stack.callback(_taken_ahead.pop, identity)
        yield identity in _taken_ahead


@contextmanager
def locked(path: Path, mode: int, what: str = "") -> Iterator[int]:
    """Yields the lock's descriptor. With `what`, it says so if it has to wait."""
    path.parent.mkdir(exist_ok=True)
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
    try:
        file = path.open("r+")  # NFS grants an exclusive lock only to a writer
    except PermissionError:
        file = path.open()
    with file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if what:
                print(f"Waiting for another run that is using {what}.", flush=True)
            fcntl.flock(file, mode)
        yield file.fileno()


def _file_of(identity: str) -> Path:
    # Not the temporary folder: two runs may have different TMPDIRs, and must meet here.
    return Path(os.environ.get("FUSEBENCH_LOCKS") or "/tmp", f"fusebench-{identity}.lock")
