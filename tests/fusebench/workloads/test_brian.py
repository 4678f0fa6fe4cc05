import subprocess

from fusebench.planning.config import Section
from fusebench.planning.config_file import checked_options
from fusebench.planning.specs import Device
from fusebench.planning.workload_file import plan_workload
from fusebench.workloads.common.brian import with_joined_copies, with_partitions_at_start

FAKE_RUNTIME = """
#include <cstdio>
#include <cstring>
enum cudaError_t { cudaSuccess };
enum cudaMemcpyKind { cudaMemcpyHostToDevice };
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) {
  memcpy(to, from, size);
  printf("%zu ", size);
  return cudaSuccess;
}
cudaError_t cudaMemcpyToSymbol(const char* seen) { puts(seen); return cudaSuccess; }
"""
OBJECTS = """
struct { int multiProcessorCount = 132; } props;
int num_parallel_blocks;
int main() {
    num_parallel_blocks = 4;
    return num_parallel_blocks;
}
"""
SET_UP = """
int main() {
  char device[] = "............", *d_ptr_unique_delays = device + 7;
  for (char letter = 'a', *d_this_bundle = device; letter < 'f'; ++letter, ++d_this_bundle)
    cudaMemcpy(d_this_bundle, &letter, 1, cudaMemcpyHostToDevice);
  cudaMemcpy(device + 5, "-", 1, cudaMemcpyHostToDevice);
  cudaMemcpy(d_ptr_unique_delays, "xy", 2, cudaMemcpyHostToDevice);
  cudaMemcpy(d_ptr_unique_delays + 2, "z", 1, cudaMemcpyHostToDevice);
  char* h_ptr_d_ptr_synapse_ids_by_pre[] = {device + 10, device + 11, device + 11};
  for (int i = 0; i < 3; ++i)  // the second partition is empty
    cudaMemcpy(h_ptr_d_ptr_synapse_ids_by_pre[i], "p-q" + i, i != 1, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(device);
}
"""


def test_joined_uploads_leave_the_same_bytes_in_fewer_copies(tmp_path):
    (tmp_path / "cuda_runtime.h").write_text(FAKE_RUNTIME)
    (tmp_path / "set_up.cpp").write_text(with_joined_copies(SET_UP))
    subprocess.run(["c++", "-I.", "set_up.cpp", "-o", "set_up"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "set_up", text=True) == "1 5 5 abcde-.xyzpq\n"


def test_the_partitions_follow_the_environment_at_the_start(tmp_path):
    (tmp_path / "objects.cpp").write_text(with_partitions_at_start(OBJECTS))
    subprocess.run(["c++", "objects.cpp", "-o", "objects"], cwd=tmp_path, check=True)
    given = [{}, {"FUSEBENCH_PARTITIONS": "16"}, {"FUSEBENCH_PARTITIONS": "0"}]
    assert [subprocess.call(tmp_path / "objects", env=x) for x in given] == [4, 16, 132]


def test_variants_of_partitions_share_a_build_but_a_profile_does_not(tmp_path):
    arms = [
        {"name": "brian2cuda", "options": {"partitions": [1, 16], "atomics": [True, False]}},
        {"name": "phases", "use": "brian2cuda", "profile": True},
    ]
    section, options = Section(arms=arms), checked_options({"control": False})
    plan, gpu = plan_workload("brian", section, options, "cuda", [tmp_path]), Device("gpu0", "cuda")
    built = [x.target.options for x in plan.program_specs(gpu)]
    assert built == [{"atomics": True}, {"atomics": False}, {"profile": True}]
    (case,) = plan.rounds_spec(gpu).cases.values()
    builder = case.builders["brian2cuda partitions=16 atomics=False"]
    assert builder == "brian2cuda partitions=1 atomics=False"
