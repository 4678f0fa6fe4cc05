import functools

import pytest
from tests.support.emulator import device_for

from spikefuse import dipole

WAYS = {"plain": False, "jacobian": "jacobian", "fused": True}


@pytest.fixture(
    params=[
        *("plain-cpu", "jacobian-cpu", "fused-cpu", "jacobian-emulated", "fused-emulated"),
        *(pytest.param(f"{way}-cuda", marks=pytest.mark.gpu) for way in WAYS),
    ]
)
def fit(request, monkeypatch):
    way, _, where = request.param.partition("-")
    return functools.partial(dipole.fit, fused=WAYS[way], device=device_for(where, monkeypatch))


@pytest.fixture(params=["float64", "float32"])
def dtype(request):
    return request.param
