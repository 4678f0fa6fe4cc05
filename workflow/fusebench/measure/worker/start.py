"""The worker's script: `python -P start.py FOLDER`. It first settles where imports lead."""

import json
import pickle
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class PackageFinder:
    """Finds a few packages in the harness's folders, without exposing all else that is there."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def start(
    exchange: Path, on_loaded: Callable[[BaseException | None], None] = lambda _: None
) -> None:
    imports = json.loads((exchange / "imports.json").read_bytes())
    sys.meta_path.insert(0, PackageFinder(imports["always"]))
    sys.meta_path.append(PackageFinder(imports["if_absent"]))
    if imports["revision"]:
        from fusebench.measure.worker.revision import redirect_imports

        redirect_imports(*map(Path, imports["revision"]))
    for code in imports["own_code"]:
        from fusebench.measure.worker.shadowing import OwnCode, prefer_own_code

        prefer_own_code(OwnCode(**code))
    from fusebench.measure.file_log import log_to
    from fusebench.measure.loaded_code import logging_files
    from fusebench.measure.worker.tasks import work

    with logging_files(log_to(exchange / "files.jsonl")):
        request = pickle.loads((exchange / "request.pickle").read_bytes())
        work(request, exchange / "answers.jsonl", on_loaded)


if __name__ == "__main__":
    start(Path(sys.argv[1]))
