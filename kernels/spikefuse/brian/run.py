"""One call of `Network.run`."""

import gc
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from brian2 import Group, Network, prefs, second
from brian2.core.network import TextReport

from spikefuse.brian.interrupts import Interrupts
from spikefuse.brian.memory import Memory
from spikefuse.brian.objects import Converter, refusal, refuse_unsupported
from spikefuse.engine import program as p
from spikefuse.engine.execution import Execution
from spikefuse.engine.layout import Layout, chosen_gpu, layout_of
from spikefuse.runtime import CompileError

if TYPE_CHECKING:
    from spikefuse.brian.device import SpikefuseDevice

_NO_CODE = p.Snippet("")


def reporter(report: Any) -> Callable[..., None] | None:
    if report is None or callable(report):
        return report  # type: ignore[no-any-return]
    if report in ("text", "stdout", "stderr"):
        return TextReport(sys.stderr if report == "stderr" else sys.stdout)  # type: ignore[no-any-return]
    kind = ValueError if isinstance(report, str) else TypeError
    raise kind(f'`report` is "text", "stdout", "stderr" or a function, not {report!r:.60}')


def _compiled(program: p.Program, layout: Layout) -> Execution:
    try:
        return Execution(program, layout)
    except CompileError as error:
        users = [op.label for op in program.operations if getattr(op, "snippet", _NO_CODE).support]
        where = "GPU" if layout.gpu else "CPU"
        if not (users and error.log):
            raise
        raise NotImplementedError(
            f"spikefuse cannot run `{'`, `'.join(dict.fromkeys(users))}`: the C++ of a "
            f"function there does not compile for the {where}.\n{error.log}"
        ) from None


class Run:
    def __init__(
        self, device: "SpikefuseDevice", network: Any, duration: Any, namespace: Any, profile: bool
    ) -> None:
        self._device, self._network, self._duration = device, network, duration
        gc.collect()  # so that the names of objects that are gone are free again
        self._objects = network.sorted_objects
        active = [obj for obj in self._objects if obj.active]
        refuse_unsupported(active)
        self._start, self._end = network.t, network.t + duration
        network._clocks = {obj.clock for obj in self._objects}
        for clock in network._clocks:
            clock.set_interval(self._start, self._end)
        network.before_run(namespace)

        own = prefs.devices.spikefuse
        gpu = chosen_gpu(own.device, own.multiprocessors, own.shared_kib)
        self._memory = memory = Memory(network._clocks, gpu is not None)
        self._converter = Converter(memory, self._pause)
        operations = [op for obj in active for op in self._converter.operations(obj)]
        self._clocks = list(memory.wanted_steps)
        self._noisy = {op.clock for op in operations if getattr(op, "snippet", _NO_CODE).noisy}
        self._execution = None
        if operations and any(memory.wanted_steps.values()):
            self._begin_noise(dict.fromkeys(self._clocks, 0))
            program = p.Program(operations, self._clocks, seed=device.noise.key, profiled=profile)
            self._execution = _compiled(program, layout_of(program, gpu, own.threads, own.workers))
            device.compile_seconds += self._execution.load_seconds
        self._profile, self._interrupts = profile, Interrupts()
        self._is_paused = self._is_stepping = False

    def _begin_noise(self, steps_done: dict[p.Clock, int]) -> None:
        if self._noisy:
            self._device.noise.begin([clock.dt for clock in self._noisy])
        for clock in self._noisy:
            clock.first_draw = self._device.noise.steps[clock.dt] - steps_done[clock]

    def _count_draws(self) -> None:
        done = self._steps_done()
        for clock in self._noisy:
            self._device.noise.reach(clock.dt, clock.first_draw + done[clock])

    def simulate(self, report: Callable[..., None] | None, period: float) -> None:
        if self._objects:
            with self._interrupts:
                self._simulate(report, period)

    def _simulate(self, report: Callable[..., None] | None, period: float) -> None:
        network, device, execution = self._network, self._device, self._execution
        self._report, self._period = report, period
        if report:
            report(0 * second, 0.0, self._start, self._duration)
        self._began = self._reported = time.time()
        wanted = list(self._memory.wanted_steps.values())
        Network._globally_running = self._is_stepping = True
        try:
            if execution:
                execution.run(wanted, self._stops)
        finally:
            Network._globally_running = self._is_stepping = False
            if execution and not self._is_paused:  # or else Python code failed, after a fetch
                execution.fetch()
                self._count_draws()
            self._show_state()
            device._last_run_time = time.time() - self._began
            device.transfer_seconds = execution.transfer_seconds if execution else 0.0
            self._keep_spikes_in_flight()
        if self._steps_done() == self._memory.wanted_steps:
            network.t_ = float(self._end)
        done = (network.t - self._start) / self._duration if self._duration > 0 else 1.0
        device._last_run_completed_fraction = done
        for obj in self._objects:
            if isinstance(obj, Group):
                obj._check_for_invalid_states()
        if report:
            report(device._last_run_time * second, done, self._start, self._duration)
        network.after_run()
        network._profiling_info = self._profiling_info() if self._profile else None

    def _profiling_info(self) -> list[tuple[str, Any]]:
        seconds = self._execution.profile() if self._execution else {}
        return [(x.name, seconds.get(x.name, 0.0) * second) for x in self._objects if x.active]

    def _steps_done(self) -> dict[p.Clock, int]:
        if self._execution is None:
            return self._memory.wanted_steps
        return dict(zip(self._clocks, self._execution.steps_done, strict=True))

    def _time(self) -> float:
        return float(min(x.time_at(x.first_step + done) for x, done in self._steps_done().items()))

    def _stops(self) -> bool:
        now, network, limit = time.time(), self._network, self._device._maximum_run_time
        if self._report and now > self._reported + self._period:
            done = (self._time() - float(self._start)) / float(self._duration)
            self._report((now - self._began) * second, min(done, 1.0), self._start, self._duration)
            self._reported = now
        network._stopped |= limit is not None and now - self._began > float(limit)
        return bool(network._stopped or Network._globally_stopped or self._interrupts.is_pending)

    def _show_state(self) -> None:
        """The arrays are up to date; this is the rest that a script can look at."""
        self._memory.set_clocks(self._steps_done())
        self._memory.events_to_brian()
        self._network.t_ = self._time()
        for rows in self._converter.rows:
            rows.settle()

    def _pause(self, obj: Any) -> None:
        self._show_state()
        self._count_draws()
        self._is_paused = True
        obj.run()
        if moved := self._memory.resized():
            raise refusal(obj, f"`{moved}` to change its size during a run; do that between two")
        if self._memory.has_another_dt():
            raise refusal(obj, "another `dt` during a run; set it between two")
        if changed := [x.name for x in self._converter.generators if x._spikes_changed]:
            raise refusal(obj, f"new spikes for `{changed[0]}` during a run; set them between two")
        self._memory.events_from_brian()
        assert self._execution
        self._begin_noise(self._steps_done())  # anew, if the code has called `seed`
        self._execution.reseed(self._device.noise.key)
        self._is_paused = False

    def prepare_store(self) -> None:
        if self._is_paused:
            self._keep_spikes_in_flight()
        elif self._is_stepping:  # the state is on the device, and the monitors have unwritten rows
            raise NotImplementedError(
                "spikefuse cannot `store` a network in a `report` function; "
                "use a `network_operation`."
            )

    def _keep_spikes_in_flight(self) -> None:
        for generator in self._converter.generators:
            variables = generator.variables
            step, period = (
                variables["t_in_timesteps"].get_value()[0],
                variables["_period_bins"].get_value()[0],
            )
            passed = np.searchsorted(
                variables["_timebins"].get_value(), step % period if period else step
            )
            variables["_lastindex"].set_value(passed)
        if self._execution:
            for op, queue in self._converter.queues.items():
                queue.catch_up(op, self._execution.fired(op))
