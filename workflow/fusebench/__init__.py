"""Is a fused kernel faster, and still right?"""

import importlib
from typing import TYPE_CHECKING, Any

from fusebench.api.figures import Boxes, Raster
from fusebench.api.workload import Arm, Deferred, Gate, Needs, SelfTimed, Tolerance, Workload
from fusebench.errors import InputError

if TYPE_CHECKING:
    from fusebench.direct.calls import bench, check

__all__ = ["Arm", "Deferred", "Gate", "InputError", "Needs", "SelfTimed", "Tolerance", "Workload"]
__all__ += ["Boxes", "Raster", "bench", "check"]


def __getattr__(name: str) -> Any:
    """These two load torch and pandas, which a workload file and its workers may not need."""
    if name in ("bench", "check"):
        return getattr(importlib.import_module("fusebench.direct.calls"), name)
    raise AttributeError(f"module 'fusebench' has no attribute '{name}'")
