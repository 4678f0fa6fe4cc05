"""Versions of the software behind a measurement."""

import importlib.metadata
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

from spikefuse.runtime import KernelError, compiler_version

_COMPUTING = re.compile(r"(numpy|scipy|torch|cupy|nvidia-cuda-nvrtc|nvidia-cusparse)(-cu\w+)?")


def versions(device_type: str) -> dict[str, str]:
    """Everything here can change a timing, so a new version means a new measurement."""
    found = {"python": platform.python_version()}
    for distribution in importlib.metadata.distributions():
        name = (distribution.name or "").lower().replace("_", "-")
        for_gpu = name.startswith(("cupy", "nvidia"))
        if _COMPUTING.fullmatch(name) and (device_type == "cuda" or not for_gpu):
            found.setdefault(name, distribution.version)  # the first on the path is the one used
    try:
        found["compiler"] = compiler_version(device_type)
    except KernelError:
        found["compiler"] = "none"
    return dict(sorted(found.items()))


def git_state() -> dict[str, Any]:
    """The commit of this checkout. An installed copy has none, even inside another repository."""
    here = Path(__file__)

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(here.parent), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        git("ls-files", "--error-unmatch", here.name)
        return {"commit": git("rev-parse", "HEAD"), "dirty": bool(git("status", "--porcelain"))}
    except (FileNotFoundError, subprocess.CalledProcessError):
        return {"commit": None, "dirty": None}
