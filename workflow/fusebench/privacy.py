"""Keep secrets and home paths out of what is archived."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

WITHHELD = "(withheld)"
_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|KEY|PASS|PWD$|(?<![A-Z])(PW|PIN|PAT)(?![A-Z])|CRED|AUTH", re.I
)
_TUNING_NAME = re.compile(
    r"(CU[A-Z]*|OMP|GOMP|KMP|MKL|OPENBLAS|(PY)?TORCH\w*|TRITON|NCCL|XLA|JAX|NUMBA)_"
)
_SWITCH = re.compile(r"-?\d{1,6}(\.\d+)?|true|false|on|off|yes|no|", re.I)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_SHORTEST_SECRET = 6  # anything shorter would match ordinary words and numbers


def public_value(name: str, value: str) -> str:
    """Any variable may be a secret, so only switches and libraries' tuning values are shown."""
    harmless = _SWITCH.fullmatch(value) or _TUNING_NAME.match(name)
    return value if harmless and not _SECRET_NAME.search(name) else WITHHELD


class Scrubber:
    """Paths become relative to `folders`, or to ~, and secret values are withheld."""

    def __init__(self, folders: Sequence[str], config: Mapping[str, Any]) -> None:
        inherited = [x for name, x in os.environ.items() if _SECRET_NAME.search(name)]
        given = [x for name, x in _variables(config) if public_value(name, x) == WITHHELD]
        # A withheld value that is a plain word may be an arm's name too, and names must stay.
        secrets = {x for x in inherited if not x.startswith("/")} | {
            x for x in given if not x.isalpha()
        }
        secrets |= {x for name, x in _variables(config) if _SECRET_NAME.search(name)}
        self._secrets = sorted((x for x in secrets if len(x) >= _SHORTEST_SECRET), key=len)[::-1]
        places = {str(Path.home()): "~", sys.prefix: "<python>"} | dict.fromkeys(folders, ".")
        self._places = [
            (re.compile(rf"(?<![\w.~/]){re.escape(path)}(?![\w.-])"), places[path])
            for path in sorted(places, key=len, reverse=True)
            if path not in ("/", "/usr")
        ]
        self._places.append((re.compile(r"(?<![\w.~])/(home|Users)/[^/\s]+"), "~"))

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, WITHHELD)
        for pattern, short in self._places:
            text = pattern.sub(short, text)
        return _LOGIN_IN_URL.sub(WITHHELD, text)

    def data(self, value: Any, key: object = None) -> Any:
        """JSON-like data, in which each `env` holds an arm's environment variables."""
        if isinstance(value, Mapping):
            if key == "env":
                value = {name: public_value(name, str(x)) for name, x in value.items()}
            return {self.data(name): self.data(x, name) for name, x in value.items()}
        if isinstance(value, list):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def _variables(value: Any, key: object = None) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from [(name, str(item))] if key == "env" else _variables(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _variables(item)
