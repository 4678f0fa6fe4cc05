"""CUDA stream operations on raw handles, which cost a fraction of torch's wrappers."""

import ctypes

from spikefuse.runtime.errors import LaunchError


class Stream:
    """A stream of the current GPU."""

    def __init__(self, handle: int) -> None:
        import cupy

        self.handle = handle
        self._cuda = cupy.cuda.runtime

    def zero(self, address: int, size_bytes: int) -> None:
        if size_bytes:
            self._cuda.memsetAsync(address, 0, size_bytes, self.handle)

    def capture_id(self) -> int:
        """A number that is unique to the graph capture under way."""
        status, identifier = ctypes.c_int(), ctypes.c_uint64()
        outputs = (ctypes.byref(status), ctypes.byref(identifier), None, None, None)
        driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuStreamGetCaptureInfo_v2(ctypes.c_void_p(self.handle), *outputs):
            raise LaunchError("the driver cannot identify the graph capture")
        return identifier.value
