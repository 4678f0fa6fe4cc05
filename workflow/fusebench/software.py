"""Versions of the software behind a measurement."""

import importlib.metadata
import platform
import re
from collections.abc import Collection

from spikefuse.runtime import KernelError, compiler_version

_COMPUTING = re.compile(
    r"(numpy|scipy|torch|triton|cupy|cuda-tile|nvidia-cuda-nvrtc|nvidia-cusparse)(-cu\w+)?"
)


def versions(device_type: str, also: Collection[str] = ()) -> dict[str, str]:
    """Everything here can change a timing, so a new version means a new measurement."""
    found = {"python": platform.python_version()}
    for distribution in importlib.metadata.distributions():
        name = (distribution.name or "").lower().replace("_", "-")
        for_gpu = name.startswith(("cupy", "cuda", "nvidia", "triton"))
        if name in also or (_COMPUTING.fullmatch(name) and (device_type == "cuda" or not for_gpu)):
            found.setdefault(name, distribution.version)  # the first on the path is the one used
    try:
        found["compiler"] = compiler_version(device_type)
    except KernelError:
        found["compiler"] = "none"
    return dict(sorted(found.items()))
