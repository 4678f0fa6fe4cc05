"""What a case of a script may set."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer, WrapValidator, create_model

from fusebench.settings import Count, Integer, Real, Settings


def _or_fraction(value: Any, as_whole: Callable[[Any], int]) -> Any:
    """A script may write 10 where 2.5 would do, but needs a whole number to stay one."""
    is_fraction = isinstance(value, float) and math.isfinite(value) and not value.is_integer()
    return value if is_fraction else as_whole(value)


_Whole = Annotated[Integer, WrapValidator(_or_fraction), PlainSerializer(lambda x: x)]
_TYPES: dict[type, Any] = {int: _Whole, float: Real, bool: bool, str: str}


class ScriptParameters(Settings):
    precision: Literal["float32", "float64"] | None = None
    seed: Annotated[Count, Field(le=2**31)] = 0
    replicates: Annotated[Count, Field(ge=4, le=1000)] = 16

    def constants(self) -> dict[str, Any]:
        """Those that the case replaces."""
        own = {*ScriptParameters.model_fields, "family"}
        return {name: x for name, x in vars(self).items() if name not in own and x is not None}


def parameters_with(kinds: Mapping[str, type], **more: Any) -> type[ScriptParameters]:
    """A constant that is None keeps the script's value."""
    constants: dict[str, Any] = {
        name: (_TYPES[kind] | None, None)
        for name, kind in kinds.items()
        if not hasattr(ScriptParameters, name)
    }
    with warnings.catch_warnings(action="ignore"):
        return create_model("Parameters", __base__=ScriptParameters, **more, **constants)
