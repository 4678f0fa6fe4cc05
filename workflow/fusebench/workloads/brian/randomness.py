"""Seeds and rounding, inside a script's process."""

import random
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.workloads.brian.job import Noise

_TARGET = "codegen.target"
_SEED_STRIDE = 1_000_003
# In each step. More than compilers and the order of sums change, and far less than a fault does.
_NUDGES = {"float32": 1e-6, "float64": 1e-13}


def shift_seeds(shift: int) -> None:
    """Seeds all generators, and shifts every seed that the script sets later."""
    import brian2 as b2

    device = b2.get_device()
    seed_device, seed_numpy, plain_rng = device.seed, np.random.seed, np.random.default_rng

    def shifted(own: Any) -> Any:
        is_number = isinstance(own, int | np.integer | None)
        return (int(own or 0) + _SEED_STRIDE * shift) % 2**32 if is_number else own

    def seed_both(seed: Any = None) -> None:
        """A standalone device would leave NumPy's draws to differ from the runtime's."""
        seed_device(shifted(seed))
        seed_numpy(shifted(seed))

    def default_rng(seed: Any = None) -> Any:
        """One with a seed is a part of the model, and the same on every device."""
        return plain_rng(random.getrandbits(64) if seed is None else seed)

    device.seed = seed_both
    vars(np.random)["seed"] = lambda seed=None: seed_numpy(shifted(seed))
    vars(np.random)["default_rng"] = default_rng
    random.seed(shift)
    seed_both()


class Draws:
    """Sees from the code that Brian generates when it draws random numbers."""

    def __init__(self, numpy_set_up: bool) -> None:
        import brian2 as b2

        self.noise: Noise = "none"
        self.is_in_run = False
        device = b2.get_device()
        plain_object, plain_class = device.code_object, device.code_object_class

        def code_object(**given: Any) -> Any:
            if self.noise != "steps" and _draws(**given):
                self.noise = "steps" if self.is_in_run else "set_up"
            return plain_object(**given)

        def code_object_class(codeobj_class: Any = None, fallback_pref: str = _TARGET) -> Any:
            if not (codeobj_class or self.is_in_run) and b2.prefs[fallback_pref] == "auto":
                return b2.NumpyCodeObject
            return plain_class(codeobj_class, fallback_pref)

        device.code_object = code_object
        if numpy_set_up:
            device.code_object_class = code_object_class


def generator_state() -> NDArray[np.int64]:
    """It is the same in two processes only if they have made the same draws."""
    state: Any = np.random.get_state()
    return np.array([zlib.crc32(state[1]), state[2]])


def _draws(abstract_code: Any, variables: Any, template_kwds: Any, **_: Any) -> bool:
    """The template that connects neurons asks for `rand` whether or not it is used."""
    from brian2.utils.stringtools import get_identifiers

    unused = {"rand", "randn"} - get_identifiers(" ".join(abstract_code.values()))
    functions = (x for name, x in variables.items() if name not in unused)
    samples = (template_kwds or {}).get("iterator_func") == "sample"
    return samples or not all(getattr(x, "stateless", True) for x in functions)


def nudge(objects: Sequence[Any], number: int) -> None:
    """Imitates other rounding: number 1 always rounds up, 2 down, and the others at random."""
    generator = np.random.default_rng(number)
    for group in objects:
        updater = getattr(group, "state_updater", None)
        if updater is not None and "run" not in vars(updater):
            states = [group.variables[x] for x in sorted(group.equations.diff_eq_names)]
            updater.run = _nudging(updater.run, states, number, generator)


def _nudging(
    update: Callable[[], None], states: Sequence[Any], number: int, generator: Any
) -> Callable[[], None]:
    signs = {1: 1, 2: -1}
    factors = [
        1 + _NUDGES[x.dtype.name] * signs.get(number, generator.uniform(-1, 1, x.shape))
        for x in (state.get_value() for state in states)
    ]

    def run() -> None:
        update()
        for state, factor in zip(states, factors, strict=True):
            values = state.get_value()
            if np.shape(factor) in ((), values.shape):  # synapses may be added between runs
                values *= factor

    return run
