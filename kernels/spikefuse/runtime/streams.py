"""CUDA stream operations on raw handles, which cost a fraction of torch's wrappers."""

import ctypes
import functools
import threading

from spikefuse.runtime.errors import LaunchError


class Stream:
    """The caller's stream on the current GPU, with a branch for work that may overlap."""

    def __init__(self, handle: int) -> None:
        import cupy

        self.handle = handle
        self._cuda = cupy.cuda.runtime
        self._branch = cupy.cuda.Stream(non_blocking=True)
        self._event = cupy.cuda.Event(disable_timing=True)
        self._event_lock = threading.Lock()

    def zero(self, address: int, size_bytes: int, on: int | None = None) -> None:
        if size_bytes:
            self._cuda.memsetAsync(address, 0, size_bytes, self.handle if on is None else on)

    def fork(self) -> int:
        """The handle of the branch, which now waits for all work enqueued so far."""
        self._order(self.handle, self._branch.ptr)
        return int(self._branch.ptr)

    def join(self) -> None:
        """Make later work wait for the branch. Fork and join can be captured in a graph."""
        self._order(self._branch.ptr, self.handle)

    def capture_id(self) -> int:
        """A number that is unique to the graph capture under way."""
        status, identifier = ctypes.c_int(), ctypes.c_uint64()
        outputs = (ctypes.byref(status), ctypes.byref(identifier), None, None, None)
        driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuStreamGetCaptureInfo_v2(ctypes.c_void_p(self.handle), *outputs):
            raise LaunchError("the driver cannot identify the graph capture")
        return identifier.value

    def _order(self, first: int, second: int) -> None:
        with self._event_lock:
            self._cuda.eventRecord(self._event.ptr, first)
            self._cuda.streamWaitEvent(second, self._event.ptr)


@functools.cache
def stream_on(gpu_index: int, handle: int) -> Stream:
    """Handle 0 is the default stream of every GPU, so the index is part of the key."""
    import cupy

    with cupy.cuda.Device(gpu_index):
        return Stream(handle)
