"""A stand-in for a script's folder, in which it reads the user's files but writes its own."""

import contextlib
import os
import shutil
import sys
from pathlib import Path
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
# The events after which a path may be written to, with their number of paths.
_CHANGES = dict.fromkeys(["os.mkdir", "os.chdir", "os.remove", "os.rmdir", "os.truncate"], 1)
_CHANGES |= {"shutil.rmtree": 1, "sqlite3.connect": 1, "os.rename": 2}


class Mirror:
    """`root` stands for /, and holds links. One is replaced just before Python writes through it.

    It also notes what the process reads, since a change there makes the results stale.
    """

    def __init__(self, root: Path, script: Path) -> None:
        self._root, self._original = root.resolve(), script
        self.read, self.listed = {str(script)}, set[str]()
        self._is_busy = False
        self._link_entries(Path("/"), self._root)
        self.script = self._root / script.relative_to("/")
        # Or `Path(__file__).resolve()` would lead back to the user's folder.
        for module in script.parent.glob("*.py"):
            self._detach(self.script.with_name(module.name), with_content=True)

    def enter(self) -> None:
        """For the rest of the process, as `python script.py` in the script's folder would."""
        os.chdir(self.script.parent)
        sys.path.insert(0, str(self.script.parent))
        sys.argv, sys.dont_write_bytecode = [str(self.script)], True
        sys.addaudithook(self._on_event)

    def note(self, name: str) -> None:
        self.read.add(self._real(name))

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_busy or event not in ("open", "os.listdir", "os.scandir", *_CHANGES):
            return
        self._is_busy = True
        try:
            for path in arguments[: _CHANGES.get(event, 1)]:
                if not isinstance(path, int):
                    self._on_use(event, os.fsdecode(path or "."), arguments)
        finally:
            self._is_busy = False

    def _on_use(self, event: str, name: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.listdir", "os.scandir"):
            if "importlib" not in sys._getframe(2).f_code.co_filename:
                self.listed.add(self._real(name))
        elif event == "open" and not arguments[2] & _WRITING:
            self.note(name)
        elif _absolute(name).is_relative_to(self._root):
            is_emptied = event == "open" and arguments[2] & os.O_TRUNC
            self._detach(Path(name).absolute(), with_content=not is_emptied)

    def _real(self, name: str) -> str:
        path = _absolute(name)
        return str("/" / path.relative_to(self._root) if path.is_relative_to(self._root) else path)

    def _detach(self, path: Path, with_content: bool) -> None:
        """Afterwards, neither it nor a folder above it is a link."""
        for part in [*reversed(path.parents), path]:
            if part.is_relative_to(self._root) and part.is_symlink():
                original = part.resolve()
                part.unlink()
                if original.is_dir():
                    self._link_entries(original, part)
                elif with_content and original.is_file():
                    shutil.copyfile(original, part)

    def _link_entries(self, original: Path, folder: Path) -> None:
        folder.mkdir()
        names = set()
        with contextlib.suppress(PermissionError):
            names = {entry.name for entry in original.iterdir()}
        if original in self._original.parents:  # it may be one that can only be passed through
            names.add(self._original.relative_to(original).parts[0])
        for name in names:
            (folder / name).symlink_to(original / name)


def _absolute(name: str) -> Path:
    return Path(os.path.normpath(Path(name).absolute()))
