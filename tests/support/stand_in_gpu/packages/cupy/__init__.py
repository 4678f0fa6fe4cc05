"""What finds a GPU, and no more. The real CuPy talks to the driver through a private interface."""

from types import SimpleNamespace

_environment = SimpleNamespace(_log=lambda message: None)  # for the real bindings of NVRTC


def get_default_memory_pool():
    return None
