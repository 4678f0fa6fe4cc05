"""Describe a matrix to the copy engine of sm_90, which moves a whole box at a time."""

import ctypes
import functools
from array import array
from collections.abc import Callable

from spikefuse.runtime import LaunchError

# Values of the driver's CUtensorMap enumerations. The types are by their size in bytes.
_TYPES, _SWIZZLE_128_BYTES, _FETCH_128_BYTES = {2: 1, 4: 2}, 3, 2
_BYTES, _ALIGNMENT = 128, 64


@functools.lru_cache(maxsize=4096)  # a map holds nothing but its arguments
def tensor_map(
    address: int, itemsize: int, shape: tuple[int, int], box: tuple[int, int], gpu_index: int
) -> bytes:
    """For a dense matrix with rows of a multiple of 16 bytes.

    A box whose rows have 128 bytes arrives swizzled, as wgmma reads it.
    """
    from cupy.cuda import Device, runtime

    room = ctypes.create_string_buffer(_BYTES + _ALIGNMENT)
    start = ctypes.addressof(room) + -ctypes.addressof(room) % _ALIGNMENT
    sizes, strides = array("Q", shape[::-1]), array("Q", [shape[1] * itemsize])
    lists = (sizes, strides, array("I", box[::-1]), array("I", [1, 1]))
    swizzle = _SWIZZLE_128_BYTES if box[1] * itemsize == 128 else 0
    with Device(gpu_index):
        runtime.setDevice(gpu_index)  # a new thread has no current context yet
        matrix = (_TYPES[itemsize], len(shape), address, *(x.buffer_info()[0] for x in lists))
        status = _encoder()(start, *matrix, 0, swizzle, _FETCH_128_BYTES, 0)
    if status:
        raise LaunchError(f"the driver refused a tensor map of shape {shape} with error {status}")
    return ctypes.string_at(start, _BYTES)


@functools.cache
def _encoder() -> Callable[..., int]:
    encode = ctypes.CDLL("libcuda.so.1").cuTensorMapEncodeTiled
    pointer, number = ctypes.c_void_p, ctypes.c_int
    encode.argtypes = [pointer, number, number, *[pointer] * 5, *[number] * 4]
    return encode
