import pytest
import torch
from tests.support.emulator import GPU, GPUS
from tests.support.emulator.tensors import emulated

from spikefuse import runtime
from spikefuse.sat import walkers


@pytest.fixture(params=["cpu", *GPUS])
def where(request, monkeypatch):
    if request.param != "emulated":
        yield request.param
        return
    monkeypatch.setattr(runtime, "find_gpu", lambda index: GPU)
    monkeypatch.setattr(walkers, "_FIRST_GPU", torch.device("cpu"))
    with emulated(GPU.shared_bytes_per_block):
        yield "cuda"
