"""Brian's runtime for all that comes before and after a run, and the engine for the run."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import astuple
from typing import Any

from brian2 import Network, check_units, prefs, second
from brian2.codegen.runtime.numpy_rt import NumpyCodeObject
from brian2.core.namespace import get_local_namespace
from brian2.core.network import _get_all_objects
from brian2.devices.device import RuntimeDevice

from spikefuse.brian.code_objects import STEP_TEMPLATES, StepCode
from spikefuse.brian.noise import NoiseState
from spikefuse.brian.run import Run, reporter
from spikefuse.brian.spike_queue import SpikeQueue


class SpikefuseDevice(RuntimeDevice):  # type: ignore[misc]
    """It takes the options of Brian's standalone mode, and needs none of them."""

    def __init__(self) -> None:
        super().__init__()
        self._has_new_results = False
        self._running: dict[Any, Run] = {}  # by network
        self.noise = NoiseState()
        self.compile_seconds = 0.0  # of all runs, with the time to find kernels in the cache
        self.transfer_seconds = 0.0  # of the last run's time, to fetch records and state from a GPU

    def code_object_class(
        self, codeobj_class: Any = None, fallback_pref: str = "codegen.target"
    ) -> Any:
        """Set-up runs in NumPy unless Cython is asked for, which takes seconds for each string."""
        if codeobj_class is None and prefs[fallback_pref] == "auto":
            return NumpyCodeObject
        return super().code_object_class(codeobj_class, fallback_pref)

    def code_object(self, **given: Any) -> Any:
        def on_host() -> Any:
            return RuntimeDevice.code_object(self, **given)

        if given["template_name"] not in STEP_TEMPLATES:
            return on_host()
        template = getattr(given["codeobj_class"].templater, given["template_name"])
        return StepCode(on_host, template, **given)

    def spike_queue(self, source_start: int, source_end: int) -> SpikeQueue:
        return SpikeQueue()

    def insert_code(self, slot: str, code: str) -> None:
        raise NotImplementedError(
            "spikefuse cannot run C++ from `insert_code`; use a `network_operation`."
        )

    def run(self, *given: Any, run_args: Any = None, **options: Any) -> None:
        """The first run of a standalone program is done already. Another cannot be made."""
        if run_args or not self._has_new_results:
            raise NotImplementedError(
                "spikefuse has no program for `device.run` to repeat; "
                "use `store`, `restore` and `run`."
            )
        self._has_new_results = False

    def seed(self, seed: int | None = None) -> None:
        super().seed(seed)
        self.noise = NoiseState()

    def get_random_state(self) -> dict[str, Any]:
        return {**super().get_random_state(), "spikefuse": astuple(self.noise)}

    def set_random_state(self, state: dict[str, Any]) -> None:
        super().set_random_state(state)
        self.noise = NoiseState(*copy.deepcopy(state.get("spikefuse", ())))

    @check_units(duration=second, report_period=second)  # type: ignore[untyped-decorator]
    def network_run(
        self,
        network: Any,
        duration: Any,
        report: Any = None,
        report_period: Any = 10 * second,
        namespace: Any = None,
        profile: bool | None = None,
        level: int = 0,
    ) -> None:
        if duration < 0:
            raise ValueError(f"a run's duration cannot be negative, as {duration} is")
        namespace = get_local_namespace(level=level + 3) if namespace is None else namespace
        profile = self.build_options.get("profile", False) if profile is None else profile
        self._has_new_results = True
        self._running[network] = run = Run(self, network, duration, namespace, bool(profile))
        try:
            run.simulate(reporter(report), float(report_period))
        finally:
            self._running.pop(network, None)

    def network_store(self, network: Any, *given: Any, **named: Any) -> None:
        if run := self._running.get(network):
            run.prepare_store()
        with ExitStack() as stack:
            for queue, dt in _queues(network):
                stack.enter_context(queue.counted_in(dt))  # a stored one has only its clock's `dt`
            Network.store.original_function(network, *given, **named)

    def network_restore(self, network: Any, *given: Any, **named: Any) -> None:
        if network in self._running:
            raise NotImplementedError(
                "spikefuse cannot `restore` a network during its run; "
                "call `stop()` there, and restore before the next run."
            )
        Network.restore.original_function(network, *given, **named)
        for queue, dt in _queues(network):
            queue.dt = dt


def _queues(network: Any) -> Iterator[tuple[SpikeQueue, float]]:
    """Each with the time step of its pathway."""
    for obj in _get_all_objects(network.objects):
        if isinstance(getattr(obj, "queue", None), SpikeQueue):
            yield obj.queue, obj.source.clock.dt_
