"""Checks of plain arguments."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Integral, Real

from spikefuse.errors import InputError


def require_real(name: str, value: object) -> float:
    with suppress(OverflowError):
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    raise InputError(f"`{name}` must be a finite number, not {value!r:.60}")


def require_positive(name: str, value: object) -> float:
    """Of a time, which others are divided by."""
    if (real := require_real(name, value)) < 1e-9:
        raise InputError(f"`{name}` must be at least 1e-9, not {real:g}")
    return real


def require_integer(name: str, value: object, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(
            f"`{name}` is a whole number from {least:,} to {most:,}, not {value!r:.60}"
        )
    return int(value)


def require_seed(seed: object) -> int:
    return require_integer("seed", seed, 0, 2**64 - 1)


def require_threads(threads: object) -> int:
    """0 stands for the default."""
    return 0 if threads is None else require_integer("threads", threads, 1, 1024)


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        *others, last = (f"`{choice}`" for choice in choices)
        raise InputError(f"`{name}` is {', '.join(others)} or {last}, not {value!r:.60}")


def require_known(given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"`{name}` is none of {', '.join(known)}")


def require_instance(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        wanted, found = (f"{x.__module__}.{x.__name__}" for x in (kind, type(value)))
        raise InputError(f"`{name}` must be an instance of {wanted}, not of {found}")
