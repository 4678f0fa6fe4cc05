"""Typed config sections."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from fusebench.errors import InputError, require_known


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


def _exponent(value: object) -> object:
    if not (isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d*)?[eE][-+]?\d{1,2}", value)):
        return value
    return int(number) if (number := float(value)).is_integer() else number


Untyped = Annotated[Any, BeforeValidator(_exponent)]
Integer = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_number)]
PositiveCount = Annotated[int, Field(gt=0), BeforeValidator(_number)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]
PositiveAmount = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_number)]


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
            if isinstance(value, str) and value.lower() in _choices(
                cls.model_fields[key].annotation
            ):
                values[key] = value.lower()
        return values


def _choices(annotation: object) -> list[object]:
    parts = get_args(annotation)
    return list(parts) if get_origin(annotation) is Literal else [*chain(*map(_choices, parts))]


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
