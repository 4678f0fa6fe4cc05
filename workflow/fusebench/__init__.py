"""Is a fused kernel faster, and still right? These are the names that a workload file needs."""

from fusebench.errors import InputError
from fusebench.workload import Arm, Deferred, Gate, Needs, SelfTimed, Tolerance, Workload

__all__ = ["Arm", "Deferred", "Gate", "InputError", "Needs", "SelfTimed", "Tolerance", "Workload"]
