"""Write output files only once all are complete, and overwrite only if asked to."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spikefuse.errors import InputError


def require_ending(flag: str, path: Path | None, endings: Sequence[str]) -> None:
    if path and path.suffix.lower() not in endings:
        raise InputError(f"{flag} must end in {' or '.join(endings)}, and {path} does not")


def require_free(
    paths: Sequence[Path], inputs: Sequence[str | Path | None], overwrite: bool
) -> None:
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in paths:
        if os.path.realpath(path) in taken or path.is_dir():
            raise InputError(f"{path} is a folder, an input, or another output")
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} exists; choose another name, or add --overwrite")
        taken.add(os.path.realpath(path))


@contextmanager
def new_files(
    paths: Sequence[Path], inputs: Sequence[str | Path | None], overwrite: bool
) -> Iterator[dict[Path, Path]]:
    """Yields a scratch file for each path, once it is known that all of them can be written."""
    try:
        require_free(paths, inputs, overwrite)
        with ExitStack() as stack:
            scratch = {}
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                folder = tempfile.TemporaryDirectory(prefix=".spikefuse-", dir=path.parent)
                scratch[path] = Path(stack.enter_context(folder)) / path.name
            yield scratch
            require_free(paths, inputs, overwrite)  # one may have appeared during a long run
            for path in paths:
                scratch[path].replace(path)
    except OSError as error:
        raise InputError(f"the output cannot be written: {error}") from None
