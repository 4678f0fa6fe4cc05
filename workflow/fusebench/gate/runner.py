"""Run a workload's reference on stored inputs."""

import contextlib
import functools
import importlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import by_name, to_host
from fusebench.api.backward import GRADIENT, with_gradients
from fusebench.api.binding import Scope
from fusebench.api.stored import Stored
from fusebench.api.workload import Workload
from fusebench.errors import InputError, describe
from fusebench.measure.worker.memory import torch_cuda
from fusebench.planning.specs import Parameters, ReferenceSpec

# Runs that only sharpen the gate are left out for a reference that takes longer.
_QUICK_SECONDS, _INSTANT_SECONDS = 2, 0.2
_PATIENCE_FACTOR, _PATIENCE_SECONDS = 20, 3


class Runner:
    def __init__(self, workload: Workload, spec: ReferenceSpec) -> None:
        self.workload, self.spec, self._least_seconds = workload, spec, np.inf
        self._most_cpu_seconds = 0.0
        # A recurrent run is reproducible only at the arms' own precision.
        self._precision = None if workload.gate.kind == "trajectory" else "float64"

    @property
    def is_quick(self) -> bool:
        return self._least_seconds < _QUICK_SECONDS

    @property
    def is_instant(self) -> bool:
        return self._least_seconds < _INSTANT_SECONDS

    @contextlib.contextmanager
    def on_doubtful_values(self) -> Iterator[None]:
        """The reference may never end on them, as on a tree's parents that now form a cycle."""

        def give_up(*_: object) -> NoReturn:
            raise TimeoutError

        with np.errstate(all="ignore"), contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():  # no other gets signals
                before = signal.signal(signal.SIGVTALRM, give_up)
                stack.callback(signal.signal, signal.SIGVTALRM, before)
                stack.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
                seconds = _PATIENCE_FACTOR * self._most_cpu_seconds + _PATIENCE_SECONDS
                signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            if torch_cuda():
                from fusebench.gate.rehearsal import Rehearsal

                stack.enter_context(Rehearsal())
            yield

    def right(
        self, inputs: Stored, parameters: Parameters | None = None, replicate: int = 0
    ) -> dict[str, Any]:
        started, cpu_started = time.monotonic(), time.process_time()
        copy = functools.partial(inputs.copy, at_least=self._precision)
        outputs = self._run(inputs, copy, parameters or self.spec.parameters, replicate)
        self._least_seconds = min(self._least_seconds, time.monotonic() - started)
        self._most_cpu_seconds = max(self._most_cpu_seconds, time.process_time() - cpu_started)
        return outputs

    def attempt(
        self,
        inputs: Stored,
        copy: Callable[[str], NDArray[Any]],
        parameters: Parameters | None = None,
    ) -> dict[str, Any]:
        """On values that the reference was not written for, so that a failure gives nothing."""
        try:
            with self.on_doubtful_values():
                outputs = self._run(inputs, copy, parameters or self.spec.parameters, 0)
                return {name: to_host(value) for name, value in outputs.items()}
        except Exception:
            return {}

    def in_float64(self, inputs: Stored) -> dict[str, Any]:
        return self.attempt(inputs, functools.partial(inputs.copy, at_least="float64"))

    def in_float32(self, inputs: Stored) -> dict[str, Any]:
        return self.attempt(inputs, functools.partial(inputs.copy, at_least="float32"))

    def _run(
        self,
        inputs: Stored,
        copy: Callable[[str], NDArray[Any]],
        parameters: Parameters,
        replicate: int,
    ) -> dict[str, Any]:
        workload = self.workload
        if workload.reference is None:
            return {}
        backward = Scope(workload, parameters).evaluate(workload.backward)
        array = _as_tensors(inputs, copy) if backward else copy
        given = inputs.nested(array)
        special: dict[str, Any] = {
            "files": self.spec.files,
            "inputs": given,
            "replicate": replicate,
        }
        call = Scope(workload, parameters, given, **special).bind(workload.reference)
        if not backward:
            return _on_arrays(call)
        leaves = {name: array(name) for name, x in inputs.layouts.items() if x.requires_grad}
        try:
            outputs = with_gradients(call, leaves, lambda: inputs.draw, {})()
        except (RuntimeError, TypeError, AttributeError) as error:
            raise InputError(
                f"with `backward` it gets tensors, and must be written in torch: {describe(error)}"
            ) from error
        return {k: x for k, x in outputs.items() if x is not None or not k.startswith(GRADIENT)}


def _on_arrays(call: Callable[[], Any]) -> dict[str, Any]:
    try:
        return by_name(call())
    except (TypeError, AttributeError) as error:
        if "numpy.ndarray" not in str(error):
            raise
        raise InputError(
            f"it gets NumPy arrays, which `torch.from_numpy` turns into tensors: {describe(error)}"
        ) from error


def _as_tensors(inputs: Stored, copy: Callable[[str], NDArray[Any]]) -> Callable[[str], Any]:
    torch = importlib.import_module("torch")

    @functools.cache
    def tensor(name: str) -> Any:
        return torch.from_numpy(copy(name)).requires_grad_(inputs.layouts[name].requires_grad)

    return tensor
