import struct

import pytest

from spikefuse.runtime import CompileError, Source, build_cpu, build_cuda, library_sources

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
