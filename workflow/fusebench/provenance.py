"""What a comparison records of its machine, its software and its code."""

import os
import platform
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from fusebench import git
from fusebench.hardware import Device, cpu_model
from fusebench.launch import Record
from fusebench.places import HARNESS, REVISIONS
from fusebench.software import versions


def circumstances(spec: Record, device: Device, workload_file: Path) -> Record:
    return {
        "workload": spec["workload"],
        "device": asdict(device),
        "host": platform.node(),
        "slurm_job": os.environ.get("SLURM_JOB_ID"),
        "cpu": cpu_model(),
        "system": platform.platform(),
        **git.state_of(workload_file),
        "versions": versions(device.type, _packages_of(spec["arms"])),
        **{key: spec[key] for key in ("rounds", "process_per_sample")},
    }


def named_sources(digests: Mapping[Path, str], *folders: Path) -> dict[str, str]:
    """Named from the nearest root that says nothing of this machine."""
    roots = (REVISIONS.resolve(), HARNESS.parent, HARNESS.parents[1] / "kernels", *folders)
    named = {}
    for path, digest in digests.items():
        inside = (path.relative_to(root) for root in roots if path.is_relative_to(root))
        named[str(next(inside, Path(*path.parts[-2:])))] = digest
    return dict(sorted(named.items()))


def _packages_of(arms: Mapping[str, Record]) -> set[str]:
    """A peer's name starts with its package's. Another interpreter has its own packages."""
    names = [arm["use"].split("_") for arm in arms.values() if not arm["origin"]["python"]]
    return {"-".join(words[: end + 1]) for words in names for end in range(len(words))}
