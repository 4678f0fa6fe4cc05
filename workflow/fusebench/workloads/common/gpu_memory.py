"""Skip a stock arm on a GPU that is too small for it."""

import torch

from fusebench.errors import UnsupportedError


def require_gpu_memory(needed_bytes: float, device: torch.device, advice: str = "") -> None:
    """The GPU's size decides, and not what is free, so that every round gets the same answer."""
    if device.type != "cuda":
        return
    share = torch.cuda.get_per_process_memory_fraction(device)  # below 1 with `memory_limit_gib`
    usable_bytes = share * torch.cuda.get_device_properties(device).total_memory
    if needed_bytes > usable_bytes:
        limit = "this GPU has" if share == 1 else "`memory_limit_gib` allows"
        raise UnsupportedError(
            f"it needs about {needed_bytes / 2**30:,.2f} GiB of GPU memory, and {limit} "
            f"{usable_bytes / 2**30:,.2f} GiB{advice}"
        )
