// One thread per value: root <- (root + x / root) / 2, from root = x.
// It converges within ten steps, so the rest only take time, in proportion to STEPS.
constexpr int STEPS = 100;

extern "C" __global__ void newton(const float* x, float* roots, long long size) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  float root = x[i];
  for (int step = 0; step < STEPS; ++step) root = 0.5f * (root + x[i] / root);
  roots[i] = root;
}
