"""Import a workload: a built-in one by its name, or a user's from its file."""

import importlib
import importlib.util
import inspect
import sys
from importlib import machinery
from pathlib import Path
from types import CodeType, ModuleType

from fusebench.api.brian_scripts import BUILT_IN, is_brian_script
from fusebench.api.import_guard import ImportGuard, Patch
from fusebench.api.workload import Workload
from fusebench.errors import InputError
from fusebench.paths import HARNESS, is_installed, is_standard

MODULE = "_fusebench_workload"  # not the file's own name, which may be `json` or have a space
_names: dict[str, str] = {}  # of the modules, by file
import_patches: list[Patch] = []  # what importing it changed in other code, all of it undone


class _Uncached(machinery.SourceFileLoader):
    """Bytecode would litter the user's tree, and can be stale after an edit within a second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(Path(self.path).read_bytes(), self.path)


def builtin_names() -> list[str]:
    packages = {path.parent.name for path in HARNESS.glob("workloads/*/__init__.py")}
    return sorted(packages - {"common"})


def workload_file(name: str, file: str | None) -> Path:
    return Path(file) if file else HARNESS / "workloads" / name / "__init__.py"


def workload_module(name: str, file: str | None) -> ModuleType:
    """A user's file can import the modules beside it, so a process loads at most one."""
    if file is None:
        return importlib.import_module(f"fusebench.workloads.{name}")
    return guarded_module(file)


def guarded_module(file: str) -> ModuleType:
    """Whatever importing it replaces in other code is put back, and noted in `import_patches`."""
    name = _names.setdefault(file, MODULE + (f"_{len(_names)}" if _names else ""))
    if name not in sys.modules:
        _add_folder(Path(file).parent)
        if name == MODULE:
            sys.path += [str(HARNESS / "api/spawned"), file]  # see the module there
        loader = _Uncached(name, file)
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        guard = ImportGuard(file)
        with guard.watching():
            loader.exec_module(module)
        guard.undo_switches(_stock_files(getattr(module, "WORKLOAD", None)))
        import_patches.extend(guard.patches)
    return sys.modules[name]


def load_workload(name: str, file: str | None = None) -> Workload:
    if file and is_brian_script(Path(file)):
        of_script: Workload = workload_module(BUILT_IN, None).script_workload(Path(file))
        return of_script
    workload = getattr(workload_module(name, file), "WORKLOAD", None)
    if not isinstance(workload, Workload):
        raise InputError("it must set WORKLOAD = Workload(...); `fusebench init` writes an example")
    return workload


def defining_file(function: object) -> str:
    function = inspect.unwrap(getattr(function, "func", function))  # type: ignore[arg-type]
    return str(getattr(sys.modules.get(getattr(function, "__module__", "")), "__file__", ""))


def _stock_files(workload: object) -> list[str]:
    arms = workload.arms.values() if isinstance(workload, Workload) else ()
    return [defining_file(arm.function) for arm in arms if arm.role != "fused"]


def _add_folder(folder: Path) -> None:
    def finder(entry: str) -> machinery.FileFinder:
        path = Path(entry)
        if not (path.is_relative_to(folder) and path.is_dir()) or is_installed(path):
            raise ImportError
        return machinery.FileFinder(
            entry,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_Uncached, machinery.SOURCE_SUFFIXES),
        )

    sys.path_hooks.insert(0, finder)
    sys.path_importer_cache.pop(str(folder), None)
    # Before installed packages, as for a script, but a `random.py` there must not hide Python's.
    last = max(place for place, entry in enumerate(sys.path) if is_standard(Path(entry)))
    sys.path.insert(last + 1, str(folder))
