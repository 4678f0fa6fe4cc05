"""The interface between the harness and a workload."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fusebench.settings import Amount, Settings

Arrays = Mapping[str, Any]  # NumPy arrays by name
Call = Callable[[], Mapping[str, Any]]  # returns each output field as an array or tensor
Role = Literal["baseline", "peer", "fused"]


class Tolerance(Settings):
    """A value passes if |value - reference| <= atol + rtol * |reference|. None inherits."""

    rtol: Amount | None = None
    atol: Amount | None = None


class Deferred:
    """A function that is imported when called, so that planning need not load torch.

    As for any function, `__module__` tells the harness which code a stage depends on.
    """

    def __init__(self, module: str, name: str) -> None:
        self.__module__ = module
        self.__name__ = name

    def __call__(self, *arguments: Any) -> Any:
        return getattr(importlib.import_module(self.__module__), self.__name__)(*arguments)


@dataclass(frozen=True)
class Arm:
    role: Role
    description: str
    # (fixture, parameters, "cpu" or "cuda") -> the call to time. All set-up happens in here.
    prepare: Callable[[Arrays, Any, str], Call]
    # (parameters, "cpu" or "cuda") -> spikefuse.runtime.Source objects for the build rule
    kernels: Callable[[Any, str], Sequence[Any]] = lambda parameters, device_type: ()


@dataclass(frozen=True)
class Workload:
    description: str
    parameters: type[Settings]
    # (parameters, files by parameter name) -> the inputs of a case
    fixture: Callable[[Any, Mapping[str, Path]], Arrays]
    # (fixture, parameters) -> the right outputs, in float64
    reference: Callable[[Arrays, Any], Arrays]
    fields: Sequence[str]  # every output that some case has
    arms: Mapping[str, Arm]
    file_parameters: Sequence[str] = ()
    # (parameters, files) -> raises InputError for a case that cannot run, before any job starts
    check: Callable[[Any, Mapping[str, Path]], None] = lambda parameters, files: None
    # parameters -> tolerances of the fields that need their own
    tolerances: Callable[[Any], Mapping[str, Tolerance]] = lambda parameters: {}


def workload_names() -> list[str]:
    folder = Path(__file__).parent / "workloads"
    return sorted(module.name for module in pkgutil.iter_modules([str(folder)]))


def load_workload(name: str) -> Workload:
    workload: Workload = importlib.import_module(f"fusebench.workloads.{name}").WORKLOAD
    return workload
