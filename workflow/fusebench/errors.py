"""Errors that say where the user's mistake is and what would be right."""

import difflib
import signal
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from fusebench.paths import is_harness, is_installed

BAD_INPUT, UNDECIDED = 2, 3  # exit statuses


class InputError(ValueError):
    """The config, or a file that it names, is wrong. The message is meant for the user."""


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put a place in the config before any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def in_case(workload: str, parameters: Mapping[str, object]) -> AbstractContextManager[None]:
    """A stage does not know labels, or renaming a case would run it again."""
    values = ", ".join(f"{key}={x}" for key, x in parameters.items() if x is not None)
    return located(f"{workload} ({values})" if values else workload)


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Whatever a workload's own code raises inside is bad input, not a fault of the harness."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"{what} raised {describe(error)}") from error


class UnsupportedError(InputError):
    """An arm cannot run the case here. A peer or a baseline is then skipped, with this reason."""


class NotApplicableError(Exception):
    """An arm cannot be tried in some further way, through no fault of its own."""


def describe(error: BaseException) -> str:
    """One line, which ends with the last place in the user's own code."""
    words = " ".join(str(error).split())[:1500]
    text = "".join(x if x.isprintable() else ascii(x)[1:-1] for x in words)
    if isinstance(error, InputError):
        return text
    own = [
        f" ({path.name}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if (path := Path(frame.filename)).is_file() and not (is_installed(path) or is_harness(path))
    ]
    return ": ".join(filter(None, [type(error).__name__, text])) + "".join(own[-1:])


def describe_exit(code: int) -> str:
    cause = f"by a signal: {signal.strsignal(-code)}" if code < 0 else f"with status {code}"
    return f"the process ended {cause}"


def require_known(name: object, known: Collection[str], kind: str = "key") -> None:
    if name in known:
        return
    if not known:
        raise InputError(f"unknown {kind} `{name}`; none can be set here")
    by_lower = {x.lower(): x for x in known}
    (nearest,) = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0)
    raise InputError(f"unknown {kind} `{name}`; the nearest valid one is `{by_lower[nearest]}`")
