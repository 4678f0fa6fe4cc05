// Kernels whose results show how the emulator runs them.
using i64 = long long;
constexpr unsigned ALL = ~0u;

struct Forty {
  i64* out;
  i64 values[39];
};

extern "C" __global__ __launch_bounds__(64) void copy_words(const Forty words) {
  if (threadIdx.x < 39) words.out[threadIdx.x] = words.values[threadIdx.x];
}

extern "C" __global__ void count_blocks(i64* out) {
  atomicAdd(out + blockIdx.y * gridDim.x + blockIdx.x, 1ll);
}

// Warp w moves its values up w times, and the last warp leaves before the barrier.
extern "C" __global__ void diverge(i64* out) {
  __shared__ i64 values[96];
  if (threadIdx.x >= 96) return;
  i64 value = threadIdx.x;
  for (unsigned turn = 0; turn < threadIdx.x / 32; ++turn) value = __shfl_up_sync(ALL, value, 1);
  values[threadIdx.x] = __shfl_xor_sync(ALL, value, 1);
  __syncthreads();
  out[threadIdx.x] = values[95 - threadIdx.x];
}

extern "C" __global__ void read_unwritten(float* out) {
  __shared__ float fixed;
  extern __shared__ float4 shared[];
  out[2 * blockIdx.x] = fixed, out[2 * blockIdx.x + 1] = shared[0].x;
  fixed = shared[0].x = 1;
}

extern "C" __global__ void write_shared(i64 at) {
  extern __shared__ float4 shared[];
  shared[at] = float4{};
}

extern "C" __global__ void store_vector(float4* to) { __stcs(to, float4{}); }

extern "C" __global__ void deadlock() {
  if (threadIdx.x % 2) __syncthreads();
  else __shfl_xor_sync(ALL, 0, 1);
}
