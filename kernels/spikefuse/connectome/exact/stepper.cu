// Runs a diagnostic case in Brian2's schedule. On each step, for each cell that is not refractory:
//   v <- c0 + (cg g + cv v);  g <- gd g;  v += seed_volt on a request
//   if v > threshold: spike, v <- reset, g <- 0
//   else g += the weight of each edge whose source fired `delay` steps ago, then g += external
// A cell's edges are starts[cell] to starts[cell + 1], and its thread adds them one by one in that
// order. With --fmad=false every operation is then rounded as Brian2's strict C++ rounds it.
// Launch one block with a thread for each cell. `history` is [step, (v, g, refractory), cell];
// `requests`, `external`, `fired` and `awake` are [step, cell].
#ifndef REAL
#define REAL float
#endif
using Real = REAL;

struct Coefficients {  // as in operands.py
  Real gd, c0, cg, cv, threshold, reset, seed_volt;
};

extern "C" __global__ void __launch_bounds__(512)
    trace(const Coefficients* coefficients, const long long* starts, const int* sources,
          const Real* weights, const unsigned char* requests, const Real* external,
          const Real* first_v, const Real* first_g, Real* history, bool* fired, bool* awake,
          long long steps, long long delay, long long refractory) {
  const Coefficients k = *coefficients;
  const long long cell = threadIdx.x, cells = blockDim.x;
  Real v = first_v[cell], g = first_g[cell];
  long long wake = 0;
  for (long long step = 0; step < steps; ++step) {
    const long long now = step * cells + cell;
    const bool active = step >= wake;
    if (active) {
      v = k.c0 + (k.cg * g + k.cv * v);
      g = k.gd * g;
      if (requests[now]) v += k.seed_volt;
    }
    const bool spikes = active && v > k.threshold;
    if (spikes) {
      v = k.reset;
      g = 0;
      wake = step + refractory;
    } else if (active) {
      for (long long edge = starts[cell]; step >= delay && edge < starts[cell + 1]; ++edge)
        if (fired[(step - delay) * cells + sources[edge]]) g += weights[edge];
      g += external[now];
    }
    awake[now] = active;
    fired[now] = spikes;
    Real* row = history + 3 * step * cells + cell;
    row[0] = v;
    row[cells] = g;
    row[2 * cells] = Real(wake > step ? wake - step : 0);
    __syncthreads();
  }
}
