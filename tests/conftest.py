import functools
import os

import pytest
from hypothesis import settings

from spikefuse.runtime import KernelError, visible_gpus

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING"):  # as in `make sanitize`
    import cupy

    cupy.cuda.set_allocator(None)


@functools.cache
def why_no_gpu():
    try:
        visible_gpus()
    except KernelError as error:
        return str(error)
    return None


def pytest_collection_modifyitems(items):
    """Once a test has used the GPU in this process, a command that it starts finds it busy."""
    items.sort(key=lambda item: not item.get_closest_marker("free_gpu"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(why_no_gpu())


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def own_inductor_cache(tmp_path_factory):
    """A process in which a test turned vector code off cannot build another's cached graphs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("inductor")))
        yield


@pytest.fixture(scope="session", autouse=True)
def own_device_locks(tmp_path_factory):
    """Tests judge no speed, so those of two processes need not take turns."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSEBENCH_LOCKS", str(tmp_path_factory.mktemp("locks")))
        yield
