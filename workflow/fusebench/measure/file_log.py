"""Note which files a process reads and writes, from Python's audit events.

This runs beside an arm, so it only takes notes. `data_files.py` makes sense of them afterwards.
"""

import contextlib
import json
import os
import re
import shlex
import stat
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

# A file that is `opened` may be read or written, and only its status afterwards tells which.
Use = Literal["read", "opened", "written", "listed"]
EVENTS = frozenset(
    {
        *("open", "os.rename", "os.remove", "os.truncate", "os.listdir", "os.scandir"),
        *("subprocess.Popen", "os.system", "sqlite3.connect"),
        *("spikefuse.headers", "fusebench.opened", "fusebench.read"),
    }
)
ABSENT = "absent"
# PYTHONPYCACHEPREFIX moves it out of __pycache__.
_BYTECODE = re.compile(r"/__pycache__/|\.cpython-[\w.-]+\.pyc(\.\d+)?$")
# These differ between the hosts of a cluster, or from one moment to the next.
SYSTEM_FOLDERS = (
    *("/proc/", "/sys/", "/dev/", "/etc/", "/run/user/", "/lib/", "/lib64/", "/bin/"),
    *("/usr/include/", "/usr/lib/", "/usr/lib64/", "/usr/share/", "/usr/bin/"),
)


class Note(NamedTuple):
    use: Use
    name: str
    status: str  # at that moment


def file_status(name: str) -> str:
    """Changes with any write. Only a file or a folder has one, and not a pipe or a socket."""
    try:
        found = os.stat(name)  # noqa: PTH116 (a Path would take longer than the call)
    except (OSError, ValueError):
        return ABSENT
    if not stat.S_ISREG(found.st_mode):
        return "folder" if stat.S_ISDIR(found.st_mode) else ""
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ino} {found.st_ctime_ns}"


class FileLog:
    def __init__(self, keep: Callable[[list[Note]], None]) -> None:
        self._keep, self._started_ns = keep, time.time_ns()
        self._seen: set[tuple[Use, str]] = set()

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """It must never raise, or the call that caused the event would fail."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            self._note(*_use_in(event, arguments))

    def _note(self, use: Use, paths: Iterable[Any]) -> None:
        notes = []
        for path in paths:
            if not isinstance(path, str | bytes | os.PathLike):  # a descriptor, or an open file
                continue
            name = os.fsdecode(path)
            name = name if name.startswith("/") else str(Path(name).absolute())
            if (use, name) in self._seen or name.startswith(SYSTEM_FOLDERS):
                continue
            if _BYTECODE.search(name) or (name.endswith(".py") and "-packages/" in name):
                continue  # thousands, which are tracked as code
            self._seen.add((use, name))
            status = file_status(name)
            # Newer than this log, so a child process or a library's own C code has written it.
            made = status[:1].isdigit() and int(status.split()[-1]) > self._started_ns
            if not (made and use in ("read", "opened")):
                notes.append(Note(use, name, status))
        if notes:
            self._keep(notes)


def log_to(file: Path) -> FileLog:
    """Each note is written at once, so that it outlives a crash."""
    descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def keep(notes: list[Note]) -> None:
        os.write(descriptor, f"{json.dumps(notes)}\n".encode())

    return FileLog(keep)


def read_log(file: Path) -> list[Note]:
    whole_lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [Note(*note) for line in whole_lines for note in json.loads(line)]


def is_import_at_work() -> bool:
    """For an audit hook. The import system lists each folder of sys.path, which is not data."""
    caller = sys._getframe(1).f_back
    return caller is not None and "importlib" in caller.f_code.co_filename


def _use_in(event: str, arguments: tuple[Any, ...]) -> tuple[Use, Iterable[Any]]:
    match event, arguments:
        case "open", (path, _, flags):
            if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                return "written", [path]
            return "opened" if flags & os.O_RDWR else "read", [path]
        # A name that starts in a folder's descriptor cannot be resolved.
        case ("os.rename", (*paths, -1, -1)) | ("os.remove", (*paths, -1)):
            return "written", paths
        case "os.truncate", (path, _):
            return "written", [path]
        case "os.listdir" | "os.scandir", (path,):
            return "listed", [path or "."]
        case "subprocess.Popen", (_, command, folder, _):
            return "opened", _files_in(command, folder)
        case "os.system", (command,):
            return "opened", _files_in([command], None)
        case "sqlite3.connect" | "fusebench.opened", _:
            return "opened", arguments
        case "fusebench.read", _:
            return "read", arguments
        case "spikefuse.headers", (digests, absent):
            return "read", [*(name for name, _ in digests), *absent]
    return "read", []


def _files_in(command: Iterable[Any], folder: Any) -> list[str]:
    """The files that a command names, also within a line for the shell or after `--option=`."""
    words = list(map(os.fsdecode, command))
    with contextlib.suppress(ValueError):
        words += shlex.split(words[-1]) if words else []
    names = {*words, *(word.partition("=")[2] for word in words)}
    paths = (str(Path(os.fsdecode(folder or ""), name)) for name in names)
    return [path for path in paths if file_status(path)[:1].isdigit()]
