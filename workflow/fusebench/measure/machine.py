"""Describe the machine and the software behind a measurement."""

import importlib.metadata
import os
import platform
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from fusebench.api.loading import workload_file
from fusebench.measure.records import Machine
from fusebench.planning import git
from fusebench.planning.installs import installed_commit
from fusebench.planning.specs import Device, WorkloadSource
from spikefuse.runtime import KernelError, compiler_version

_COMPUTING = re.compile(
    r"(numpy|scipy|torch|triton|cupy|cuda-tile|nvidia-cuda-nvrtc|nvidia-cusparse)(-cu\w+)?"
)
# Peers that are installed under other names, or whose speed is that of another package.
_PACKAGES_OF = {
    "bmtk": ["bmtk", "keras", "tensorflow", "tensorflow-cpu"],
    "genn": ["pygenn"],
    "nest": ["nest-simulator"],
}


def describe_machine(device: Device, workload: WorkloadSource, arms: Collection[str]) -> Machine:
    """A peer's name starts with its package's, so `arms` tells which versions to record."""
    names = [arm.split("_") for arm in arms]
    packages = {"-".join(words[: end + 1]) for words in names for end in range(len(words))}
    packages = {package for name in packages for package in _PACKAGES_OF.get(name, [name])}
    commit, dirty = git.state_of(workload_file(workload.name, workload.file))
    return Machine(
        device=device,
        host=platform.node(),
        slurm_job=os.environ.get("SLURM_JOB_ID"),
        cpu=cpu_model(),
        system=platform.platform(),
        commit=commit,
        dirty=dirty,
        versions=versions(device.type, packages),
    )


def cpu_model() -> str:
    match = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def versions(device_type: str, also: Collection[str] = ()) -> dict[str, str]:
    """Everything here can change a timing, so a new version means a new measurement."""
    found = {"python": platform.python_version()}
    for name in _installed():
        for_gpu = name.startswith(("cupy", "cuda", "nvidia", "triton"))
        if name in also or (_COMPUTING.fullmatch(name) and (device_type == "cuda" or not for_gpu)):
            with suppress(importlib.metadata.PackageNotFoundError):
                found[name] = _version(name)
    try:
        found["compiler"] = compiler_version(device_type)
    except KernelError:
        found["compiler"] = "none"
    return dict(sorted(found.items()))


def _version(name: str) -> str:
    """Many commits share a version, so an install from git also gives its commit."""
    distribution = importlib.metadata.distribution(name)  # the first on the path
    commit = installed_commit(distribution)
    return distribution.version + (f" (commit {commit})" if commit else "")


def _installed() -> set[str]:
    """By the names of their folders, since parsing every package's metadata is slow."""
    folders = (path for entry in sys.path for path in Path(entry).glob("*.*-info"))
    return {path.stem.partition("-")[0].lower().replace("_", "-") for path in folders}
