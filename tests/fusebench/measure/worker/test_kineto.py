"""The facts of made-up traces of a GPU."""

import pytest
from tests.support.traces import MUL, GpuTrace

from fusebench.measure.worker.kineto import MAX_KERNELS, IncompleteTraceError, read_activity


def test_kernels_of_torch_and_of_the_driver_are_counted_with_their_resources():
    trace = GpuTrace().launch(MUL, 10, runs=3).launch("mine", 50, registers=96, occupancy=25)
    trace.local_bytes = {("mine", 96): 400, (MUL, 40): 8}
    seen = trace.item().activity()
    assert (seen.launches, seen.kernel_runs, seen.copies, seen.operators) == (5, 4, 1, 1)
    assert (seen.waits, seen.waits_in) == (1, "aten::item")
    assert seen.busy_seconds == pytest.approx(82e-6)
    mine, mul, _ = seen.kernels
    assert (mine.registers, mine.local_bytes, mine.occupancy) == (96, 400, 0.25)
    assert (mul.runs, mul.shared_bytes, mul.local_bytes) == (3, 128, None)


def test_a_kernel_with_fewer_registers_than_the_trace_counts_is_found():
    trace = GpuTrace().launch("tiny", 50, registers=16)
    trace.local_bytes = {("tiny", 10): 64}
    assert trace.activity().kernels[0].local_bytes == 64


def test_a_wait_outside_any_operator_has_its_own_name():
    seen = GpuTrace().item().request("cudaFree").request("cudaFree").activity()
    assert (seen.waits, seen.waits_in) == (3, "cudaFree")


def test_a_stream_that_waits_for_another_does_not_hold_the_host_up():
    assert GpuTrace().launch("k", 5).request("cudaStreamWaitEvent").activity().waits == 0


def test_work_on_two_streams_at_once_counts_once():
    trace = GpuTrace().launch("a", 100).request("cudaLaunchKernel")
    seen = trace.on_gpu("kernel", "b", 60, gap=-50).activity()
    assert seen.busy_seconds == pytest.approx(110e-6)


def test_the_gaps_in_a_graph_are_not_idle_time():
    trace = GpuTrace().request("cudaGraphLaunch")
    for _ in range(10):
        trace.on_gpu("kernel", "step", 1, gap=1)
    seen = trace.activity()
    assert (seen.launches, seen.kernel_runs) == (1, 10)
    assert seen.busy_seconds == pytest.approx(19e-6)


def test_an_occupancy_of_zero_is_unknown():
    assert GpuTrace().launch("k", 5, occupancy=0).activity().kernels[0].occupancy is None


@pytest.mark.parametrize("launch", ["cudaLaunchKernelExC", "cuLaunchKernel", "cudaGraphLaunch"])
def test_a_trace_that_lacks_kernels_is_refused(launch):
    with pytest.raises(IncompleteTraceError, match="lost 1 of 2 launches"):
        GpuTrace().launch("k", 5).request(launch).activity()


def test_only_allocations_on_the_gpu_count():
    memory = [
        {"cat": "cpu_instant_event", "name": "[memory]", "ts": 1001, "args": args}
        for size, device in [(512, 1), (-512, 1), (8, 0)]
        for args in [{"Bytes": size, "Device Type": device}]
    ]
    seen = read_activity(GpuTrace().launch("k", 5).events() + memory, True, 1, {})
    assert (seen.allocations, seen.allocated_bytes) == (1, 512)


def test_only_the_slowest_kernels_are_kept_but_all_are_counted():
    trace = GpuTrace()
    for number in range(100):
        trace.launch(f"k{number}", 1 + number)
    seen = trace.activity()
    assert (seen.kernel_runs, len(seen.kernels), seen.kernels[0].kernel) == (
        100,
        MAX_KERNELS,
        "k99",
    )
