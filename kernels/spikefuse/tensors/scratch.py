"""Call a C++ kernel that takes its working memory from scratch.h."""

from array import array

import torch

from spikefuse.errors import InputError
from spikefuse.runtime import CpuModule


def call_with_scratch(module: CpuModule, name: str, arguments: bytes) -> None:
    """The kernel takes a struct, a number of threads, and where to note a lack of memory."""
    missing_bytes = array("q", [0])
    module.kernel(name)(arguments, torch.get_num_threads(), missing_bytes.buffer_info()[0])
    if missing_bytes[0]:
        raise InputError(
            f"{name} needs {missing_bytes[0] / 2**30:,.1f} GiB of working memory, "
            "which this host does not have free"
        )
