import struct

import pytest
from cupy_backends.cuda.libs import nvrtc

from spikefuse.runtime import (
    CompileError,
    Source,
    UnsupportedCapabilityError,
    build_cpu,
    build_cuda,
    library_sources,
)

KERNEL = '#include "value.h"\nextern "C" __global__ void set(int* x) { *x = VALUE; }'


@pytest.mark.parametrize("capability", [80, 90, 120])
@pytest.mark.parametrize(
    "shipped", [source for source in library_sources() if source.is_cuda], ids=lambda s: s.name
)
def test_every_kernel_compiles_without_a_gpu(shipped, capability):
    elf = build_cuda(shipped, capability).path.read_bytes()
    assert elf.startswith(b"\x7fELF")
    last_table, entry_bytes, entries = struct.unpack_from("<Q14xHH", elf, 32)
    assert len(elf) >= last_table + entry_bytes * entries


def test_a_users_kernel_compiles_for_the_oldest_and_newest_gpu_that_nvrtc_knows(source):
    kernel = source("own.cu", '#include <mma.h>\nextern "C" __global__ void nothing() {}')
    for capability in (min(nvrtc.getSupportedArchs()), max(nvrtc.getSupportedArchs())):
        built = build_cuda(kernel, capability)
        assert f"--gpu-architecture=sm_{capability}" in built.flags
        assert built.path.read_bytes().startswith(b"\x7fELF")


def test_an_exclusive_source_may_use_the_instructions_of_one_architecture(source):
    kernel = source("own.cu", '__global__ void f() { asm volatile("wgmma.fence.sync.aligned;"); }')
    assert "--gpu-architecture=sm_90a" in build_cuda(Source(kernel.path, exclusive=True), 90).flags
    with pytest.raises(CompileError, match="wgmma"):
        build_cuda(kernel, 90)


def test_a_gpu_that_nvrtc_does_not_know_gets_its_familys_code_or_a_reason(source, monkeypatch):
    monkeypatch.setattr(nvrtc, "getSupportedArchs", lambda: (75, 80, 86, 90))
    kernel = source("empty.cu", "")
    assert "--gpu-architecture=sm_86" in build_cuda(kernel, 89).flags
    for capability, advice in [(70, "the `cuda12` extra"), (121, "a later one")]:
        message = f"sm_75 to sm_90; sm_{capability} needs {advice}"
        with pytest.raises(UnsupportedCapabilityError, match=message):
            build_cuda(kernel, capability)


def test_the_key_follows_source_header_macros_and_architecture_but_not_time(source):
    source("value.h", "#define VALUE 1")
    kernel = source("set.cu", KERNEL)
    first = build_cuda(kernel, 90).path
    built_at = first.stat().st_mtime_ns
    paths = {first, build_cuda(kernel, 80).path, build_cuda(kernel.specialised(A=1), 90).path}
    paths.add(build_cuda(source("set.cu", KERNEL + "\n"), 90).path)
    source("set.cu", KERNEL)
    assert build_cuda(kernel, 90).path.stat().st_mtime_ns == built_at
    source("value.h", "#define VALUE 2")
    assert len({*paths, build_cuda(kernel, 90).path}) == 5


@pytest.mark.parametrize("name", ["bad.cu", "bad.cpp"])
def test_a_compile_failure_carries_the_log(source, name, cache):
    bad = source(name, "int broken = undeclared_name;")
    with pytest.raises(CompileError, match=f"{name} does not compile") as raised:
        build_cuda(bad, 90) if bad.is_cuda else build_cpu(bad)
    assert "undeclared_name" in raised.value.log
    assert {path.suffix for path in cache.iterdir()} <= {".lock"}


def test_a_missing_source_is_named(tmp_path):
    with pytest.raises(CompileError, match=r"absent\.cu does not exist"):
        build_cuda(Source(tmp_path / "absent.cu"), 90)
