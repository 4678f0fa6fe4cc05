"""Tell a Brian2 script from a workload file without running it, which would start a simulation."""

import ast
import warnings
from pathlib import Path

from fusebench.errors import InputError

BUILT_IN = "brian"  # the workload that runs scripts
_OF_OTHER_FILES = {"WORKLOAD", "fusebench", "get_inputs", "ModelNew"}


def parsed(file: Path) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # about escapes, as in a plot's labels
        return ast.parse(file.read_bytes(), str(file))


def is_brian_script(file: Path) -> bool:
    try:
        require_brian_script(file)
    except InputError:
        return False
    return True


def require_brian_script(file: Path) -> None:
    names: set[str] = set()
    try:
        _gather(file, file.parent, names, set())
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{file.name} cannot be read as Python: {error}") from None
    if names & _OF_OTHER_FILES:
        raise InputError(f"{file.name} is written for fusebench, so name it with `file`")
    if "brian2" not in names:
        raise InputError(f"neither {file.name} nor a module beside it imports brian2")


def _gather(file: Path, folder: Path, names: set[str], seen: set[Path]) -> None:
    """The names that the file defines or imports, and those of its modules in `folder`."""
    seen.add(file)
    for node in ast.walk(parsed(file)):
        if isinstance(node, ast.Name) and node.id == "WORKLOAD":
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef) and len(seen) == 1:
            names.add(node.name)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            start = getattr(node, "module", None) or ""
            for alias in node.names:
                parts = [x for x in f"{start}.{alias.name}".split(".") if x]
                names.update(parts)
                for other in _files_of(parts, file.parent if getattr(node, "level", 0) else folder):
                    if other not in seen:
                        _gather(other, folder, names, seen)


def _files_of(parts: list[str], folder: Path) -> list[Path]:
    stems = (folder.joinpath(*parts[: end + 1]) for end in range(len(parts)))
    return [x for stem in stems for x in (Path(f"{stem}.py"), stem / "__init__.py") if x.is_file()]
