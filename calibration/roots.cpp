// roots.cu on one core.
constexpr int STEPS = 100;

extern "C" void newton(const float* __restrict x, float* __restrict roots, long long size) {
  for (long long i = 0; i < size; ++i) roots[i] = x[i];
  for (int step = 0; step < STEPS; ++step)
    for (long long i = 0; i < size; ++i) roots[i] = 0.5f * (roots[i] + x[i] / roots[i]);
}
