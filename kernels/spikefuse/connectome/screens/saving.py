"""Write a screen batch by batch, so that it can go on after a kill."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import pyarrow as pa
from pyarrow import feather

from spikefuse.connectome.files import PARQUET, write_results
from spikefuse.errors import InputError
from spikefuse.io.errors import listed, naming
from spikefuse.io.output_files import new_files, require_ending, require_free

if TYPE_CHECKING:
    from spikefuse.connectome.screens.screen import Screen

_KINDS = ("rates", "spikes")
_SETTINGS, _LOCK, _UNFINISHED = "settings.json", "lock", "unfinished"
_OURS = re.compile(rf"\d{{12}}\.({'|'.join(_KINDS)})|{_SETTINGS}|{_LOCK}|{_UNFINISHED}")


def require_outputs(paths: Sequence[Path], inputs: Sequence[Any], overwrite: bool) -> None:
    """The file of rates, and perhaps one of spikes."""
    for name, path, endings in zip(_KINDS, paths, [(*PARQUET, ".csv"), PARQUET], strict=False):
        require_ending(f"the file of {name}", path, endings)
    require_free(paths, inputs, overwrite)


def save(
    screen: "Screen", paths: Sequence[Path], overwrite: bool, progress: Callable[[int, int], None]
) -> None:
    require_outputs(paths, (), overwrite)
    empty, kinds = screen.empty(), _KINDS[: len(paths)]
    settings = {x.decode(): json.loads(y) for x, y in empty.rates.schema.metadata.items()}
    settings.pop("pandas", None)
    settings |= settings.pop("screen") | {
        "files": list(kinds),
        "labels": screen.connectome.labels.sha256,
    }
    with _own_folder(paths[0].with_name(f"{paths[0].name}.partial")) as folder:
        stops = _finished(folder, settings, overwrite)
        progress(stops[-1] if stops else 0, len(screen))
        for batch in screen.batches(stops[-1] if stops else 0, len(paths) > 1):
            for kind in reversed(kinds):  # the file of rates marks a batch as done
                with _whole_file(folder / f"{batch.stop:012}.{kind}") as file:
                    feather.write_feather(getattr(batch, kind), file, compression="zstd")
            stops.append(batch.stop)
            progress(batch.stop, len(screen))
        with new_files(paths, (), overwrite) as scratch:
            for kind, path in zip(kinds, paths, strict=True):
                parts = (_read(folder / f"{stop:012}.{kind}") for stop in stops)
                write_results(getattr(empty, kind), scratch[path], parts)
        _clear(folder)


@contextmanager
def _own_folder(folder: Path) -> Iterator[Path]:
    """It goes once it is empty."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if others := [x.name for x in folder.iterdir() if not _is_ours(x) and x.name[0] != "."]:
            raise InputError(f"{folder} is for unfinished results, but holds {listed(others, 3)}")
        with filelock.FileLock(folder / _LOCK, timeout=0):
            yield folder
        (folder / _LOCK).unlink(missing_ok=True)
        if not any(folder.iterdir()):
            folder.rmdir()
    except filelock.Timeout:
        raise InputError(f"another process is writing to {folder}") from None
    except OSError as error:
        raise InputError(f"the output cannot be written: {error}") from None


def _is_ours(path: Path) -> bool:
    return bool(_OURS.fullmatch(path.name))


def _finished(folder: Path, settings: dict[str, Any], overwrite: bool) -> list[int]:
    """Where the batches of an earlier call end."""
    stops = sorted(int(x.stem) for x in folder.glob("*.rates") if _is_ours(x))
    if stops:
        with naming(folder / _SETTINGS, ValueError):
            earlier = json.loads((folder / _SETTINGS).read_bytes())
        if not (changed := [x for x in settings if settings[x] != earlier.get(x)]):
            return stops
        if not overwrite:
            raise InputError(
                f"{folder} holds {stops[-1]:,} condition(s) of a screen that differs in "
                f"{listed(changed)}; choose another name, or add --overwrite to start anew"
            )
    _clear(folder)
    with _whole_file(folder / _SETTINGS) as file:
        file.write(json.dumps(settings).encode())
    return []


def _clear(folder: Path) -> None:
    """The latest batch goes first, so that what a kill leaves is still a true beginning."""
    for path in sorted(
        folder.iterdir(), key=lambda x: (x.suffix == ".rates", x.name), reverse=True
    ):
        if _is_ours(path) and path.name != _LOCK:
            path.unlink()


@contextmanager
def _whole_file(path: Path) -> Iterator[Any]:
    scratch = path.with_name(_UNFINISHED)
    with scratch.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    scratch.replace(path)


def _read(path: Path) -> pa.Table:
    with naming(path):
        return feather.read_table(path, memory_map=False)
