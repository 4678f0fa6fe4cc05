"""Brian's arrays, clocks and events as the engine's, each of them once."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from brian2.core.variables import DynamicArrayVariable

from spikefuse.engine import program as p


class Memory:
    def __init__(self, clocks: Iterable[Any], on_gpu: bool) -> None:
        self.on_gpu = on_gpu
        self.clocks: dict[Any, p.Clock] = {}
        self.wanted_steps: dict[p.Clock, int] = {}
        self._arrays: dict[int, p.Array] = {}
        self._events: dict[int, tuple[Any, p.Events]] = {}
        self._times: dict[int, tuple[p.Clock, bool]] = {}
        self._dynamic: list[Any] = []
        self._dts: set[int] = set()
        alike: dict[Any, p.Clock] = {}  # each `dt=` makes a clock of its own
        for clock in sorted(clocks, key=lambda x: x.name):
            variables = clock.variables
            first = int(variables["timestep"].get_value()[0])
            if "dt" in variables:
                own = alike.setdefault((clock.dt_, first), p.Clock(clock.dt_, first))
                self._dts.add(id(variables["dt"]))
            else:
                own = p.Clock(np.inf, first, variables["times"].get_value())
            self.clocks[clock], self.wanted_steps[own] = own, max(int(clock._i_end) - first, 0)
            self._times |= {
                id(variables["t"]): (own, False),
                id(variables["timestep"]): (own, True),
            }

    def array(self, variable: Any) -> p.Array:
        if id(variable) not in self._arrays:
            fixed = variable.read_only and variable.constant
            self._arrays[id(variable)] = p.Array(variable.get_value().reshape(-1), fixed)
            if isinstance(variable, DynamicArrayVariable):
                self._dynamic.append(variable)
        return self._arrays[id(variable)]

    def resized(self) -> str:
        """The name of an array that no longer lies where the kernel has it, if there is one."""
        moved = (x for x in self._dynamic if x.get_value().size != self._arrays[id(x)].size)
        return next((f"{x.owner.name}.{x.name}" for x in moved), "")

    def has_another_dt(self) -> bool:
        return any("dt" in x.variables and x.dt_ != own.dt for x, own in self.clocks.items())

    def time(self, variable: Any, name: str) -> p.Time | None:
        return p.Time(name, *self._times[id(variable)]) if id(variable) in self._times else None

    def is_dt(self, variable: Any) -> bool:
        return id(variable) in self._dts

    def events(self, variable: Any) -> p.Events:
        """Brian keeps the neurons that fired at an array's start, and their count at its end."""
        if id(variable) not in self._events:
            space = variable.get_value()
            self._events[id(variable)] = space, p.Events(len(space) - 1, space[: space[-1]].copy())
        return self._events[id(variable)][1]

    def events_to_brian(self) -> None:
        for space, events in self._events.values():
            space[: len(events.active)], space[-1] = events.active, len(events.active)

    def events_from_brian(self) -> None:
        for space, events in self._events.values():
            events.active = space[: space[-1]].copy()

    def set_clocks(self, steps_done: dict[p.Clock, int]) -> None:
        for clock, own in self.clocks.items():
            step = own.first_step + steps_done[own]
            clock.variables["timestep"].set_value(step)
            clock.variables["t"].set_value(own.time_at(step))
