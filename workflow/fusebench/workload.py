"""The interface between the harness and a workload."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Arrays = Mapping[str, Any]  # NumPy arrays by name
Call = Callable[[], Mapping[str, Any]]  # returns each output field as an array or tensor
Role = Literal["baseline", "peer", "fused"]


class InputError(ValueError):
    """The config, or a file that it names, is wrong. The message is meant for the user."""


def _number(value: object) -> object:
    """YAML reads `yes` as True, which would pass for 1, and `2e6` as text."""
    if isinstance(value, bool):
        raise ValueError("expected a number")
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            raise ValueError("expected a number, such as 8, 0.005 or 5e-12") from None
    return value


Count = Annotated[int, Field(ge=0), BeforeValidator(_number)]
PositiveCount = Annotated[Count, Field(gt=0)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]


class Settings(BaseModel):
    """Base of every config section, a workload's case parameters included."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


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
        self._name = name

    def __call__(self, *arguments: Any) -> Any:
        return getattr(importlib.import_module(self.__module__), self._name)(*arguments)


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
