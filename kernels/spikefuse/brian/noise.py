"""The key of a run's random numbers, so that `seed`, `store` and `restore` act on them too."""

import pickle
from dataclasses import dataclass

import numpy as np


@dataclass
class NoiseKey:
    """It is drawn from NumPy's generator, and kept for as long as runs just follow each other.

    So two runs give the spikes of one of their joint length, while a run after `restore` or after
    a new seed gets other numbers.
    """

    value: int | None = None
    holds_for: bytes = b""

    def key(self, moment: tuple[float, ...]) -> int:
        """`moment` is the time, and each clock's step."""
        if self.value is None or self.holds_for != _circumstances(moment):
            self.value = int(np.random.randint(2**63, dtype=np.int64))
        return self.value

    def ended(self, moment: tuple[float, ...]) -> None:
        self.holds_for = _circumstances(moment)


def _circumstances(moment: tuple[float, ...]) -> bytes:
    _, words, *rest = np.random.get_state()
    return pickle.dumps((moment, np.asarray(words).tobytes(), rest))
