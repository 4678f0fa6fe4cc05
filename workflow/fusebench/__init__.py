"""Is a fused kernel faster, and still right? These are the names that a workload file needs."""

from fusebench.errors import InputError
from fusebench.workload import Arm, Deferred, Gate, SelfTimed, Tolerance, Workload

__all__ = ["Arm", "Deferred", "Gate", "InputError", "SelfTimed", "Tolerance", "Workload"]
