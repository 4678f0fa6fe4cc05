from types import SimpleNamespace

import pytest
from tests.support.emulator import GPU, GPUS, device_for


@pytest.fixture(params=["plain", "cpu", *GPUS])
def way(request, monkeypatch):
    """The options that select a simulator."""
    if request.param == "plain":
        return {"fused": False}
    return {"device": device_for(request.param, monkeypatch), "fused": True}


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


@pytest.fixture(params=["plain", *GPUS])
def placed(request):
    """For the catalogue's functions: the `device` of their tensors, and their `fused`."""
    yield from _placed(request)


@pytest.fixture(params=["plain", "cpu", *GPUS])
def anywhere(request):
    """As `placed`, for those that also have a C++ kernel."""
    yield from _placed(request)


def _placed(request):
    if request.param == "emulated":
        from tests.support.emulator.tensors import emulated

        with emulated(GPU.shared_bytes_per_block):
            yield SimpleNamespace(device="cpu", fused=True)
    else:
        on_gpu = request.param == "cuda"
        yield SimpleNamespace(device="cuda" if on_gpu else "cpu", fused=request.param != "plain")
