"""Read problems and solutions in KernelBench's format."""

import contextlib
import fcntl
import functools
import hashlib
import os
import sys
from collections.abc import Collection, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from fusebench.api.extensions import revalidate
from fusebench.api.generators import seed_generators
from fusebench.api.kernelbench_names import SOLUTION
from fusebench.api.loading import MODULE, guarded_module
from fusebench.api.workload import Function
from fusebench.errors import InputError
from fusebench.paths import INCLUDE_VARIABLES, is_harness, is_installed
from spikefuse.runtime import cache_folder

_SEED = 42


@functools.cache
def imported(file: Path) -> ModuleType:
    """Extensions are cached by their names, which solutions share, so each file has a folder."""
    key = hashlib.sha256(ascii([file, *map(os.environ.get, INCLUDE_VARIABLES)]).encode())
    folder = cache_folder().absolute() / "extensions" / key.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    users = os.open(folder, os.O_RDONLY)  # it stays open, and locked, until the process ends
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        revalidate(folder)
    fcntl.flock(users, fcntl.LOCK_SH)
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
    return guarded_module(str(file))


def model(problem: Path, solution: Path | None = None, compiled: bool = False) -> Function:
    """The problem's own, or a solution's. Built after the same seed, they get the same weights."""
    module = imported(problem)
    seed_generators(_SEED)
    arguments = module.get_init_inputs()
    kind = _solution(solution) if solution else module.Model
    seed_generators(_SEED)
    built: torch.nn.Module = kind(*arguments)
    return torch.compile(built) if compiled else built


def _solution(file: Path) -> Any:
    """It gets the modules beside it, even if the problem has imported others of their names."""
    for package in _found_elsewhere(sys.modules, [str(file.parent)]):
        for name in [x for x in sys.modules if x.partition(".")[0] == package]:
            del sys.modules[name]
    earlier, module = list(sys.modules), imported(file)
    if clashes := _found_elsewhere(earlier, sys.path):
        raise InputError(f"it and the problem each have a module `{min(clashes)}`; rename one")
    if not hasattr(module, SOLUTION):
        raise InputError(f"it defines no {SOLUTION}")
    return getattr(module, SOLUTION)


def _found_elsewhere(names: Collection[str], folders: Sequence[str]) -> set[str]:
    """The user's loaded modules and packages for which these folders have other code."""
    found = set()
    for name in list(names):
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
        if not Path(file).is_absolute() or is_installed(Path(file)) or is_harness(Path(file)):
            continue
        if spec := PathFinder.find_spec(package := name.partition(".")[0], folders):
            places = spec.submodule_search_locations or [spec.origin or ""]
            if not any(Path(file).resolve().is_relative_to(Path(x).resolve()) for x in places):
                found.add(package)
    return found - {"fusebench", "spikefuse", "__main__", MODULE}
