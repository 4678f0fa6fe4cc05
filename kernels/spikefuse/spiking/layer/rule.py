"""The settings of a layer that are not learned, and the kernel files that they choose."""

import functools
from pathlib import Path
from typing import NamedTuple

import torch

from spikefuse.arguments import require_choice, require_instance, require_positive
from spikefuse.errors import InputError
from spikefuse.runtime import Source
from spikefuse.spiking.model import require_float32
from spikefuse.spiking.sources import VECTORISED
from spikefuse.tensors import C_TYPES

FOLDER = Path(__file__).parent

_RESETS = {"value": "kToValue", "subtract": "kSubtract", "subtract_late": "kSubtractLate"}
_SURROGATES = {"sigmoid": "kSigmoid", "arctan": "kArctan", "fast_sigmoid": "kFastSigmoid"}
_USUAL_SLOPES = {"sigmoid": 4.0, "arctan": 2.0, "fast_sigmoid": 25.0}


class Rule(NamedTuple):
    reset: str
    surrogate: str
    detach_reset: bool
    reset_voltage: float
    slope: float


def checked_rule(
    reset: float | str, surrogate: str, slope: float | None, detach_reset: bool
) -> Rule:
    if reset is None or (isinstance(reset, str) and reset not in ("subtract", "subtract_late")):
        raise InputError(f"`reset` is a voltage, `subtract` or `subtract_late`, not {reset!r:.60}")
    require_choice("surrogate", surrogate, list(_SURROGATES))
    require_instance("detach_reset", detach_reset, bool)
    slope = _USUAL_SLOPES[surrogate] if slope is None else require_float32("slope", slope)
    require_positive("slope", slope)
    if isinstance(reset, str):
        return Rule(reset, surrogate, detach_reset, 0.0, slope)
    return Rule("value", surrogate, detach_reset, require_float32("reset", reset), slope)


def layer_source(rule: Rule, on_cpu: bool, dtype: torch.dtype, neurons: int) -> Source:
    if on_cpu:
        return _specialised(*rule[:3])
    return _specialised(*rule[:3], SCALAR=C_TYPES[dtype], WHOLE_QUADS=int(neurons % 4 == 0))


@functools.cache
def _specialised(reset: str, surrogate: str, detach_reset: bool, **of_gpu: str | int) -> Source:
    if of_gpu:
        source = Source(FOLDER / "lif.cu", strict=True)
    else:
        source = Source(FOLDER / "lif.cpp", strict=True, options=VECTORISED)
    return source.specialised(
        RESET=_RESETS[reset],
        SURROGATE=_SURROGATES[surrogate],
        DETACH_RESET=int(detach_reset),
        **of_gpu,
    )
