"""Typed config sections, with errors that say where the mistake is and what would be right."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator


class InputError(ValueError):
    """The config, or a file that it names, is wrong. The message is meant for the user."""


def _number(value: object) -> object:
    """YAML reads `yes` as True, which would pass for 1, and `2e6` as text."""
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {value}")
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            raise ValueError(
                f"expected a number such as 8, 0.005 or 5e-12, not {value!r}"
            ) from None
    return value


Count = Annotated[int, Field(ge=0), BeforeValidator(_number)]
PositiveCount = Annotated[int, Field(gt=0), BeforeValidator(_number)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]
PositiveAmount = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_number)]


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put a place in the config before any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def require_known(name: object, known: Collection[str], kind: str = "key") -> None:
    if name not in known:
        (nearest,) = difflib.get_close_matches(str(name).lower(), known, n=1, cutoff=0)
        raise InputError(f"unknown {kind} `{name}`; the nearest valid one is `{nearest}`")


class Settings(BaseModel):
    """Base of every config section, a workload's case parameters included."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise ValueError(f"expected `key: value` pairs, not {given!r:.60}")
        values = dict(given)
        for key, value in given.items():
            require_known(key, cls.model_fields)
            is_choice = get_origin(cls.model_fields[key].annotation) is Literal
            if is_choice and isinstance(value, str):
                values[key] = value.lower()
        return values


S = TypeVar("S", bound=Settings)


def validated(model: type[S], given: object, where: str = "") -> S:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        where += "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
        if first["type"] == "value_error":
            problem = str(first["ctx"]["error"])
        else:
            problem = f"{first['msg'][0].lower()}{first['msg'][1:]}; got {first['input']!r:.60}"
        raise InputError(": ".join(filter(None, [where.lstrip("."), problem]))) from None
