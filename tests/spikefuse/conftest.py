import pytest
from tests.support.emulator import GPUS, device_for


@pytest.fixture(params=["plain", "cpu", *GPUS])
def way(request, monkeypatch):
    """The options that select a simulator."""
    if request.param == "plain":
        return {"fused": False}
    return {"device": device_for(request.param, monkeypatch)}


@pytest.fixture(params=["cpu", *GPUS])
def kernel_device(request, monkeypatch):
    return device_for(request.param, monkeypatch)


@pytest.fixture(params=GPUS)
def gpu(request, monkeypatch):
    return device_for(request.param, monkeypatch)


@pytest.fixture(params=["cpu", *GPUS])
def torch_kernels(request):
    """The torch device on which `fused=True` runs the C++, the emulated or the CUDA kernels."""
    if request.param == "emulated":
        from tests.support.emulator.tensors import emulated  # the simulators need no torch

        with emulated():
            yield "cpu"
    else:
        yield request.param
