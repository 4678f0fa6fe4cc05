import pytest
from tests.support.emulator import GPUS, requested_device


@pytest.fixture(params=["plain", "cpu", *GPUS])
def way(request, monkeypatch):
    """The options that select a simulator."""
    if request.param == "plain":
        return {"fused": False}
    return {"device": requested_device(request, monkeypatch)}


@pytest.fixture(params=["cpu", *GPUS])
def kernel_device(request, monkeypatch):
    return requested_device(request, monkeypatch)


@pytest.fixture(params=GPUS)
def gpu(request, monkeypatch):
    return requested_device(request, monkeypatch)
