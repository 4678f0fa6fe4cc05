"""Tell which arguments of a call are inputs that the gate may vary, and name them."""

import contextlib
import importlib
import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from fusebench.api.generators import seed_generators
from fusebench.api.nesting import flatten, rebuilt
from fusebench.api.stored_call import Repeated
from fusebench.api.workload import Data, Function
from fusebench.errors import InputError, users_code

Given = Sequence[Any] | Callable[[], Sequence[Any]]
_TAKEN = ("case", "seed", "device", "inputs", "files", "parameters", "variation")


class Arguments:
    """Those of one case. An array of another library or device than the main ones stays fixed."""

    def __init__(self, given: Given, function: Function) -> None:
        self._given = given
        with users_code("drawing the inputs"):
            self.first = self._drawn(0)
        kinds = {_kind(x) for x in _leaves(self.first)} - {None}
        if not kinds:
            raise InputError("`inputs` holds no tensor or array, alone or in a tuple, list or dict")
        self.data, self.gpu = max(filter(None, kinds), key=_precedence)
        names = _names(function, len(self.first))
        self._named = dict(zip(names, self.first, strict=True))
        self.places: dict[str, int] = {}  # of the inputs
        self.fixed: dict[int, Any] = {}
        for place, (name, value) in enumerate(self._named.items()):
            earliest = [x is value for x in self.first].index(True)
            if earliest < place and _kind(value):
                self.fixed[place] = Repeated(earliest)
            elif self._is_input(value):
                self.places[name] = place
            else:
                self.fixed[place] = value

    def inputs(self, seed: int = 0) -> dict[str, Any]:
        drawn = self._drawn(seed) if seed else self.first
        return {name: drawn[place] for name, place in self.places.items()}

    def input_bytes(self) -> int:
        return sum(x.nbytes for x in filter(_kind, flatten(self.inputs())[0].values()))

    def texts(self) -> dict[str, str]:
        """The strings among the arguments, by their flat names."""
        return {name: x for name, x in flatten(self._named)[0].items() if isinstance(x, str)}

    def label(self) -> str:
        """The shapes of its arrays, as in `64x128, 128`."""
        arrays = filter(_kind, flatten(self.inputs())[0].values())
        shapes = ", ".join("x".join(map(str, x.shape)) or "scalar" for x in arrays)
        return textwrap.shorten(shapes, 40, placeholder=" ...")

    def like_the_first(self, values: Any, gpu: int | None, own_dtypes: bool) -> list[Any]:
        """Inputs that the harness has given by name, in order and in the library of the first."""
        (leaves, trees), (models, _) = flatten(dict(values)), flatten(self.inputs())

        def converted(name: str) -> Any:
            value, model = leaves[name], models[name]
            if _kind(model) is None:
                return value
            if self.data != "torch":
                library: Any = np if gpu is None or self.data == "numpy" else _cupy()
                return library.array(value, model.dtype if own_dtypes else None)
            device, dtype = torch_device(gpu), model.dtype if own_dtypes else None
            if not isinstance(value, np.ndarray):  # a leaf, whose gradient the harness takes
                return value.to(device, dtype)
            return torch.from_numpy(value).to(device, dtype).requires_grad_(model.requires_grad)

        return [rebuilt(trees[name], converted) for name in self.places]

    def _drawn(self, seed: int) -> tuple[Any, ...]:
        drawn: Any = self._given
        if callable(drawn):
            seed_generators(seed)
            drawn = drawn()
        if isinstance(drawn, dict):
            raise InputError("give the arguments in order, as a tuple, not by name")
        return tuple(drawn) if isinstance(drawn, tuple | list) else (drawn,)

    def _is_input(self, value: Any) -> bool:
        leaves = _leaves([value])
        arrays = [x for x in leaves if _kind(x) == (self.data, self.gpu)]
        plain = [x for x in leaves if x is None or type(x) in (bool, int, float)]
        return type(value) is float or (bool(arrays) and len(arrays) + len(plain) == len(leaves))


def torch_device(gpu: int | None) -> str:
    return "cpu" if gpu is None else f"cuda:{gpu}"


def _leaves(values: Sequence[Any]) -> list[Any]:
    return list(flatten({str(place): x for place, x in enumerate(values)})[0].values())


def _kind(value: Any) -> tuple[Data, int | None] | None:
    """An array's library, and the index of its GPU."""
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        return "torch", value.device.index if value.is_cuda else None
    if isinstance(value, np.ndarray):
        return "numpy", None
    return ("cupy", value.device.id) if type(value).__module__ == "cupy" else None


def _precedence(kind: tuple[Data, int | None]) -> tuple[bool, bool]:
    return kind[1] is not None, kind[0] == "torch"


def _cupy() -> Any:
    return importlib.import_module("cupy")


def _names(function: Function, count: int) -> list[str]:
    """As the function calls them, where it says so."""
    found: list[str] = []
    with contextlib.suppress(ValueError, TypeError):
        signature = inspect.signature(getattr(function, "forward", function))
        found = [x.name for x in signature.parameters.values() if x.kind < x.VAR_POSITIONAL]
    names = [*found, *(f"input_{place}" for place in range(len(found), count))][:count]
    return [f"{x}_" if x in _TAKEN or x.startswith("output") else x for x in names]
