import pytest
from tests.support import emulator

from spikefuse.connectome import cuda

GPUS = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]


def _device(request, monkeypatch):
    if request.param == "emulated":
        emulator.install(monkeypatch)
        monkeypatch.setattr(cuda, "BLOCK", 64)  # small networks then fill several blocks
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=["cpu", *GPUS])
def device(request, monkeypatch):
    return _device(request, monkeypatch)


@pytest.fixture(params=["plain", "cpu", *GPUS])
def way(request, monkeypatch):
    """The options that select a simulator."""
    if request.param == "plain":
        return {"fused": False}
    return {"device": _device(request, monkeypatch)}


@pytest.fixture(params=GPUS)
def gpu(request, monkeypatch):
    return _device(request, monkeypatch)
