import ctypes
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from cupy.cuda import runtime as cuda_runtime

from spikefuse import runtime
from spikefuse.cli import main
from spikefuse.runtime import library_sources

ADD = "(long long* sum, long long a, long long b) { *sum = a + b; }"


def test_a_cpu_kernel_is_built_on_first_use_and_found_by_name(source):
    module = runtime.load_cpu(source("add.cpp", f'extern "C" void add{ADD}'))
    total = ctypes.c_int64()
    module.kernel("add")(ctypes.addressof(total), 2**40, -1)
    assert total.value == 2**40 - 1
    with pytest.raises(runtime.MissingKernelError, match="no kernel 'subtract'"):
        module.kernel("subtract")


def test_a_broken_module_leaves_the_others_available(source):
    broken = runtime.availability(source("broken.cpp", "not C++"))
    assert not broken and "does not compile" in broken.reason
    assert runtime.availability(source("add.cpp", f'extern "C" void add{ADD}'))


@pytest.mark.parametrize(
    ("driver", "status", "error", "cause"),
    [
        (0, 35, runtime.NoDriverError, "no NVIDIA driver"),
        (12040, 35, runtime.NoDriverError, "needs the `cuda12` extra"),
        (11080, 35, runtime.NoDriverError, "CUDA 11.8"),
        (13000, 100, runtime.NoDeviceError, "shows no GPU"),
    ],
)
def test_each_reason_for_no_gpu_has_its_error(monkeypatch, source, driver, status, error, cause):
    def fail():
        raise cuda_runtime.CUDARuntimeError(status)

    monkeypatch.setattr(cuda_runtime, "driverGetVersion", lambda: driver)
    monkeypatch.setattr(cuda_runtime, "getDeviceCount", fail)
    runtime.find_gpu.cache_clear()  # where an earlier test has found one
    state = runtime.availability(source("empty.cu", ""))
    assert type(state.error) is error and cause in state.reason


def test_only_the_librarys_own_kernels_need_sm_80(source, monkeypatch):
    monkeypatch.setattr("cupy.cuda.Device", nullcontext)
    monkeypatch.setattr("cupy.RawModule", lambda path: SimpleNamespace(compile=lambda: None))
    t4 = runtime.Gpu(0, "Tesla T4", "GPU-0", 75, 1, 1, 1)
    assert "--gpu-architecture=sm_75" in runtime.CudaModule(source("own.cu", ""), t4).binary.flags
    with pytest.raises(runtime.UnsupportedCapabilityError, match=r"sm_75; .* sm_80 or later"):
        runtime.CudaModule(next(x for x in library_sources() if x.is_cuda), t4)


def test_more_shared_memory_than_a_block_has_is_refused_by_its_size():
    raw = SimpleNamespace(kernel=SimpleNamespace(ptr=1), shared_size_bytes=24)
    kernel = runtime.modules.CudaKernel("k", raw, runtime.Gpu(0, "T4", "GPU-0", 75, 1, 1, 2**16))
    kernel._driver = SimpleNamespace(launchKernel=lambda *_: None, CUDADriverError=OSError)
    kernel.launch((1, 1, 1), 1, (), 0, 65_512)
    assert raw.max_dynamic_shared_size_bytes == 65_512
    with pytest.raises(runtime.LaunchError, match=r"k asks for 65,513 .* T4 allows it 65,512"):
        kernel.launch((1, 1, 1), 1, (), 0, 65_513)


LAUNCHES = {"launch": (1, 1, 1), "launch_early": (1, 1, 1), "launch_cooperative": 1}


@pytest.mark.parametrize("way", LAUNCHES)
@pytest.mark.parametrize("is_valid", [True, False])
def test_a_launch_is_repeated_only_if_its_thread_had_no_context(monkeypatch, way, is_valid):
    contexts, tries = [], []

    def launch(*_):
        tries.append(len(contexts))
        if not (contexts and is_valid):
            raise OSError("refused")

    raw = SimpleNamespace(kernel=SimpleNamespace(ptr=1))
    kernel = runtime.modules.CudaKernel("k", raw, runtime.Gpu(3, "H100", "GPU-0", 90, 1, 1, 1))
    kernel._driver = SimpleNamespace(
        launchKernel=launch,
        launchCooperativeKernel=launch,
        ctxGetCurrent=contexts.__len__,
        CUDADriverError=OSError,
    )
    monkeypatch.setattr(runtime.modules, "_launch_with_config", lambda: launch)
    monkeypatch.setattr(cuda_runtime, "setDevice", contexts.append)
    with nullcontext() if is_valid else pytest.raises(runtime.LaunchError, match="refused"):
        getattr(kernel, way)(LAUNCHES[way], 1, (), 0)
    assert (contexts, tries) == ([3], [0, 1])


@pytest.mark.gpu
@pytest.mark.parametrize("way", LAUNCHES)
def test_a_launch_may_be_the_first_work_of_its_thread(source, way):
    import cupy

    add = runtime.load_cuda(source("add.cu", f'extern "C" __global__ void add{ADD}')).kernel("add")
    total = cupy.zeros(1, "int64")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(getattr(add, way), LAUNCHES[way], 1, (total.data.ptr, 2, 3), 0).result()
    assert total.item() == 5


@pytest.mark.gpu
def test_a_cuda_kernel_launches_inside_nvtx_ranges_and_survives_errors(source, monkeypatch):
    import cupy

    ranges = []
    monkeypatch.setattr(cupy.cuda.nvtx, "RangePush", ranges.append)
    monkeypatch.setattr(cupy.cuda.nvtx, "RangePop", lambda: ranges.append("end"))
    add = source("add.cu", f'extern "C" __global__ void add{ADD}')
    module, total = runtime.load_cuda(add), cupy.zeros(1, "int64")
    arguments = (total.data.ptr, 2**40, -1)
    with pytest.raises(runtime.MissingKernelError, match="no kernel 'subtract'"):
        module.kernel("subtract")
    with pytest.raises(runtime.LaunchError, match="4096 threads"):
        module.kernel("add").launch((1, 1, 1), 4096, arguments, 0)
    module.kernel("add").launch((0, 1, 1), 1, arguments, 0)
    assert total.item() == 0
    module.kernel("add").launch((1, 1, 1), 1, arguments, 0)
    assert total.item() == 2**40 - 1
    assert ranges == [f"load {add.name}", "end", "add", "end", "add", "end"]
    with pytest.raises(runtime.NoDeviceError, match="no GPU 99"):
        runtime.load_cuda(add, 99)


def test_doctor_lists_each_module_with_a_reason_if_it_is_unavailable(capsys):
    assert main(["doctor"]) == 0
    lines = capsys.readouterr().out.splitlines()
    for shipped in library_sources():
        state = runtime.availability(shipped)
        line = next(line for line in lines if shipped.name in line)
        assert line.startswith("ok" if state else "unavailable") and state.reason in line
