"""An arm's inputs. The harness owns them, so it can watch them and give them other values."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import difference, to_host
from fusebench.api.backward import UPSTREAM, Upstreams, draw_upstream
from fusebench.api.binding import LazyMapping
from fusebench.api.stored import Stored
from fusebench.measure.worker import buffers

Load = Callable[[], None]


class Inputs(LazyMapping):
    """Only those that an arm asks for take up memory."""

    def __init__(self, fixture: Stored, place: Callable[[NDArray[Any], str], Any]) -> None:
        super().__init__(fixture.trees, fixture.nested(self._array).__getitem__)
        self.fixture, self.place = fixture, place
        self.draw = 0  # of the values that they hold now
        self.upstreams: Upstreams = {}  # of a backward pass
        self._placed: dict[str, Any] = {}
        self._memory: dict[str, Any] = {}  # behind each of those, with its gaps

    @property
    def in_use(self) -> list[str]:
        return list(self._placed)

    def differentiated(self) -> dict[str, Any]:
        layouts = self.fixture.layouts
        return {name: self._array(name) for name in layouts if layouts[name].requires_grad}

    def arrays(self, names: Collection[str]) -> dict[str, Any]:
        return {x: self._placed[x] for x in self.fixture.leaves(names) if x in self._placed}

    def views(self, outputs: Mapping[str, Any], ignored: Collection[str]) -> dict[str, str]:
        """For each output that lies in the memory of an input, that input."""
        return {
            field: name
            for field, output in outputs.items()
            for name, memory in self._memory.items()
            if _lies_in(output, memory) and name not in self.fixture.leaves(ignored)
        }

    def poison(self, output: Any) -> None:
        """Not an upstream gradient, which a sum hands on as it is, since no load restores that."""
        kept = (x for drawn in self.upstreams.values() for x in drawn.values())
        if not any(_lies_in(output, x) for x in kept):
            buffers.set_all_bits(output)

    def release(self, names: Collection[str]) -> None:
        for name in self.fixture.leaves(names):
            if not self.fixture.layouts[name].requires_grad:
                self._placed.pop(name, None)
                self._memory.pop(name, None)

    def loader(self, values: Mapping[str, NDArray[Any]]) -> Load:
        """Copies these values into the inputs that are in use, without waiting for a GPU."""
        staged = {name: self._stage(name, values[name]) for name in self._placed if name in values}

        def load() -> None:
            self.draw = values.draw if isinstance(values, Stored) else 0
            for name, source in staged.items():
                buffers.overwrite(self._memory[name], source)

        return load

    def restorer(self, names: Collection[str]) -> Load:
        """Loads the fixture's values, also for inputs that the arm asks for only in its calls."""
        arrays = list(filter(self.fixture.is_array, self.fixture.leaves(names)))
        for name in arrays:
            self._array(name)
        return self.loader({name: self.fixture[name] for name in arrays})

    def changes(self, ignored: Collection[str]) -> dict[str, str]:
        """How each input that is no longer the fixture's differs from it."""
        found = {
            name: difference(value, self.fixture[name])
            for name, value in self._placed.items()
            if name not in self.fixture.leaves(ignored)
        }
        for name, x in self.upstreams.get(0, {}).items():
            found[UPSTREAM + name] = difference(x, to_host(draw_upstream(name, 0, x)))
        return {name: how for name, how in found.items() if how}

    def _array(self, name: str) -> Any:
        if name not in self._placed:
            values, layout = self.fixture[name], self.fixture.layouts[name]
            array = self._memory[name] = self._stage(name, values)
            if strides := self._strides(name):
                array = buffers.strided_view(array, values.shape, strides)
            if layout.requires_grad and buffers.is_torch(array):
                array = array.detach().requires_grad_()
            self._placed[name] = array
        return self._placed[name]

    def _stage(self, name: str, values: NDArray[Any]) -> Any:
        if strides := self._strides(name):
            values = buffers.spread(values, strides)
        return self.place(values, self.fixture.dtypes[name])

    def _strides(self, name: str) -> list[int] | None:
        strides = self.fixture.layouts[name].strides
        if strides and min(strides) < 0 and buffers.is_torch(self.place(np.zeros(1), "float32")):
            return list(map(abs, strides))  # a tensor cannot run backwards
        return strides


def _lies_in(output: Any, memory: Any) -> bool:
    if not buffers.is_buffer(output):
        return False
    return bool(0 <= buffers.address(output) - buffers.address(memory) < memory.nbytes)
