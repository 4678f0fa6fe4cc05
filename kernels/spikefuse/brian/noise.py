"""Where a run's random numbers begin, so that `seed`, `store` and `restore` act on them too."""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np


@dataclass
class NoiseState:
    """The key is drawn from NumPy's generator, and holds until that is used or a time step changes.

    Meanwhile each run goes on counting where the last one ended. So two runs give the spikes of one
    of their joint length, and a run after `restore` gets new numbers.
    """

    key: int = 0
    steps: dict[float, int] = field(default_factory=dict)  # drawn so far, by a clock's time step
    generator: bytes = b""

    def begin(self, dts: Iterable[float]) -> None:
        if self.generator != _numpy_state() or self.steps.keys() != set(dts):
            self.key = int(np.random.randint(2**63, dtype=np.int64))
            self.steps, self.generator = dict.fromkeys(dts, 0), _numpy_state()

    def reach(self, dt: float, steps: int) -> None:
        if dt in self.steps:  # it is not after a `seed` in a `report` function
            self.steps[dt] = max(self.steps[dt], steps)


def _numpy_state() -> bytes:
    _, words, *rest = np.random.get_state()
    return pickle.dumps((np.asarray(words).tobytes(), rest))
