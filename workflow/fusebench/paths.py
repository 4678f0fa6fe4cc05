"""Where our packages are, and whose a file is: Python's, a package's, ours or the user's."""

import functools
import importlib.util
import os
import sysconfig
from collections.abc import Callable, Collection
from pathlib import Path

HARNESS = Path(__file__).resolve().parent
INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")  # where headers are
_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()
_SITES = ("site-packages", "dist-packages")


def pipeline_folder() -> Path:
    """Where the Snakefile and the shipped configs are, in a wheel or in a checkout."""
    installed = HARNESS.with_name("fusebench_pipeline")
    return installed if installed.exists() else HARNESS.parents[1]


def package_folders(*modules: str) -> dict[str, str]:
    """The folder from which each module that is installed here would be imported."""
    return {
        spec.name: str(Path(spec.origin).parents[1 if spec.submodule_search_locations else 0])
        for spec in map(importlib.util.find_spec, modules)
        if spec and spec.origin
    }


def own_packages_environment() -> dict[str, str]:
    """For a process that must import the same fusebench and spikefuse as this one."""
    inherited = [
        str(Path(x).absolute()) for x in os.environ.get("PYTHONPATH", "").split(os.pathsep) if x
    ]
    own = [x for x in package_folders("fusebench", "spikefuse").values() if not x.endswith(_SITES)]
    return os.environ | {"PYTHONPATH": os.pathsep.join(dict.fromkeys(own + inherited))}


def installed_package(path: Path) -> Path | None:
    """The entry of site-packages that holds `path`."""
    return next((part for part in (path, *path.parents) if part.parent.name in _SITES), None)


def is_standard(path: Path) -> bool:
    in_site = path.name in _SITES or installed_package(path)
    return not in_site and path.resolve().is_relative_to(_STANDARD)


def is_installed(path: Path) -> bool:
    return bool(path.name in _SITES or installed_package(path)) or is_standard(path)


def is_harness(path: Path) -> bool:
    path = path.resolve()
    return path.is_relative_to(HARNESS) and not path.is_relative_to(HARNESS / "workloads")


def real_paths() -> Callable[[str], str]:
    """`os.path.realpath` for thousands of names in a few folders, which do not change meanwhile."""
    real_folder = functools.cache(os.path.realpath)

    def real_path(name: str) -> str:
        folder, _, last = name.rpartition("/")
        if not folder or last in ("", ".", "..") or os.path.islink(name):  # noqa: PTH114 (speed)
            return os.path.realpath(name)
        return f"{real_folder(folder).rstrip('/')}/{last}"

    return real_path


def shortest_end(path: Path, among: Collection[Path]) -> str:
    """That no other shares, since the folders above may say who someone is."""
    ends = (path.parts[-count:] for count in range(1, len(path.parts)))
    others = [x.parts for x in among if x != path]
    own = (end for end in ends if all(x[-len(end) :] != end for x in others))
    return str(Path(*next(own, path.parts)))
