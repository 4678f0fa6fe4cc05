"""Which of the compilers' entries a later run may use."""

import pytest

from fusebench.measure.caches import BY_CONTENT, ArmCaches, KeptCaches

GENERATED = '#include <cupy/complex.cuh>\n#include "cupy/carray.cuh"\n#include <cuda_fp16.h>\n'


@pytest.mark.parametrize(
    ("source", "is_kept"),
    [
        (GENERATED, True),
        (GENERATED + '#include "mine.h"', False),
        (GENERATED + "  # include<mine/gain.cuh>", False),
        (GENERATED + "#include HEADER", False),
        (GENERATED + '#include "cuda/gain.cuh"', False),
        (GENERATED + "#include <cuda/gain.cuh>", False),
        ("__global__ void raw() {}", False),  # an option may name a header
        (None, False),
    ],
)
def test_a_kernel_of_cupy_is_kept_only_if_no_header_of_the_users_went_into_it(
    tmp_path, source, is_kept
):
    def caches():
        return ArmCaches(tmp_path / "scratch", KeptCaches(tmp_path / "kept", BY_CONTENT), "arm")

    binary = tmp_path / caches().variables["CUPY_CACHE_DIR"] / "key.cubin"
    binary.parent.mkdir(parents=True)
    binary.touch()
    if source:
        binary.with_name("key.cubin.cu").write_text(source)
    assert caches().were_filled == binary.exists() == is_kept
