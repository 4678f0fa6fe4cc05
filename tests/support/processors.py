"""Run the C++ kernels as other processors would: with narrower vectors, or more cores."""

import contextlib
import platform

import pytest
import torch

_X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86's instructions")

# The compiler's options. Each only takes instructions away, so any x86 processor can run it.
instruction_sets = pytest.mark.parametrize(
    "options",
    [
        pytest.param((), id="native"),
        pytest.param(("-mno-avx512f",), id="avx2", marks=_X86),
        pytest.param(("-mno-sse3",), id="sse2", marks=_X86),
    ],
)


@contextlib.contextmanager
def threads(count):
    """Only the kernels' own; torch's pool stays as it is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "get_num_threads", lambda: count)
        yield
