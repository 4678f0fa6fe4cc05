import pytest


@pytest.fixture
def device(kernel_device):
    return kernel_device
