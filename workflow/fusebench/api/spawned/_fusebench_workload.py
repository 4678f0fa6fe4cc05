"""Lets a process that `multiprocessing` has spawned find the functions of a workload file.

Such a process inherits `sys.path`, in which that file follows this folder.
"""

import sys
from pathlib import Path

from fusebench.api.loading import guarded_module

del sys.modules[__name__]
guarded_module(sys.path[sys.path.index(str(Path(__file__).parent)) + 1])
