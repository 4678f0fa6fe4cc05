// Advances many trials of the connectome model from step `start` to before `stop`.
// On each step, for each neuron that is awake (step >= wake), in volts and rounding each operation:
//   v <- c0 + (cg g + cv v);  g <- gd g + synapse * (sum of the signed counts that arrive)
//   if v > threshold: spike, v <- reset, g <- 0, wake <- step + refractory;  else v += any kick
// A window is at most `delay` steps, so all its arrivals come from earlier ones. A thread takes a
// cell (trial * neurons + neuron) through a window in registers, its block sends the spikes as
// integer counts, whose order is free, and the grid meets once. Any number of cells will do.
// Spikes are step << 32 | cell. `in_flight` has those of the last `delay` steps. New ones go to
// `log` in no order; `logged` counts them all, so above `capacity` the launch must be repeated.
// Needs a cooperative launch of BLOCK threads, --fmad=false, window <= kWindow,
// slots > ceil(delay / window), fewer than 2^31 cells, and zeros in `counts`, `filled` and `logged`.
#include <cooperative_groups.h>

#include "arrivals.cuh"
#include "coefficients.h"
#include "philox.h"

#ifndef BLOCK
#define BLOCK 1024
#endif

namespace {

constexpr int kBlock = BLOCK, kWarp = 32;
constexpr long long kSilenced = 1, kDriven = 2;  // a role is odds << 2 with these flags

struct Run {
  unsigned experiment, trial;
};

struct Cell {
  unsigned neuron, first_cell, trial;
  long long role;
};

struct Brains {
  const long long *starts, *roles;  // [neuron + 1] and [experiment, neuron]
  const Run* runs;
  unsigned neurons;

  __device__ Cell find(unsigned cell) const {
    const unsigned run = cell / neurons, neuron = cell % neurons;
    const long long row = __ldg(&runs[run].experiment) * (long long)neurons;
    return {neuron, cell - neuron, __ldg(&runs[run].trial), __ldg(roles + row + neuron)};
  }

  __device__ Volley volley(Cell cell, unsigned steps) const {
    const long long first = __ldg(starts + cell.neuron), last = __ldg(starts + cell.neuron + 1);
    return {first, cell.role & kSilenced ? 0 : int(last - first), cell.first_cell, steps};
  }
};

// Bit j: the cell is kicked on step + j.
__device__ unsigned draw_kicks(Cell cell, unsigned long long seed, int step, int steps) {
  unsigned kicks = 0;
  for (int at = 0; at < step % 4 + steps; at += 4)
    kicks |= four_kicks((step + at) / 4, cell.neuron, cell.trial, seed, cell.role >> 2) << at;
  return kicks >> step % 4;
}

// Returns a bit for each step with a spike. `wake` counts from the start of the window.
__device__ unsigned step_through(const Coefficients& k, const int (&arrived)[kWindow], int steps,
                                 unsigned kicks, int pause, Real& v, Real& g, int& wake) {
  unsigned spikes = 0;
#pragma unroll
  for (int step = 0; step < kWindow; ++step) {
    if (step < wake || step >= steps) continue;
    v = k.c0 + (k.cg * g + k.cv * v);
    g = k.gd * g + Real(arrived[step]) * k.synapse;
    if (v > k.threshold) {
      spikes |= 1u << step;
      v = k.reset;
      g = 0;
      wake = step + pause;
    } else if (kicks >> step & 1) {
      v += k.kick;
    }
  }
  return spikes;
}

// Each volley starts at the warp where the last one ended, so short ones travel side by side.
__device__ void send_together(const Arrivals& arrivals, const Volley* queue, int queued, int step) {
  unsigned lane = threadIdx.x;
  for (int at = 0; at < queued; ++at) {
    arrivals.send(queue[at], step, lane, kBlock);
    lane = (lane + kBlock - (queue[at].edges + kWarp - 1) / kWarp * kWarp % kBlock) % kBlock;
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kBlock, 1)
    advance(const Coefficients* coefficients, const long long* starts, const int* targets,
            const int* weights, const long long* roles, const unsigned* runs, Real* vs, Real* gs,
            int* wakes, int* counts, unsigned* filled, const long long* in_flight, long long* log,
            unsigned long long* logged, long long neurons, long long cells, long long pending,
            unsigned long long capacity, long long start, long long stop, long long window,
            long long slots, long long delay, long long refractory, unsigned long long seed) {
  __shared__ Volley queue[kBlock];
  __shared__ unsigned queued[2];  // windows take turns, so one is reset while the other is read
  const Coefficients k = *coefficients;
  const Brains brains{starts, roles, reinterpret_cast<const Run*>(runs), unsigned(neurons)};
  const Arrivals arrivals{targets,     weights,    counts,     filled,           cells,
                          int(window), int(slots), int(delay), int(stop - start)};
  const unsigned share = unsigned((cells - 1) / gridDim.x / kWarp + 1) * kWarp;
  const unsigned last_cell = min(unsigned(cells), share * (blockIdx.x + 1));

  if (threadIdx.x == 0) queued[0] = 0;
  for (long long at = blockIdx.x; at < pending; at += gridDim.x) {
    const Volley volley = brains.volley(brains.find(unsigned(in_flight[at])), 1);
    arrivals.send(volley, int((in_flight[at] >> 32) - start), threadIdx.x, kBlock);
  }

  for (int done = 0, turn = 0; done < arrivals.length; done += arrivals.window, turn ^= 1) {
    cooperative_groups::this_grid().sync();
    const int step = int(start) + done, steps = min(arrivals.window, arrivals.length - done);
    const long long slot = arrivals.slot_of(done);
    for (unsigned at = share * blockIdx.x + threadIdx.x; at < last_cell; at += kBlock) {
      Real v = vs[at], g = gs[at];
      int wake = wakes[at] - step, arrived[kWindow];
      const Cell cell = brains.find(at);
      arrivals.take(slot + at, arrived);
      const unsigned kicks = cell.role >> 2 ? draw_kicks(cell, seed, step, steps) : 0;
      const int pause = cell.role & kDriven ? 1 : max(int(refractory), 1);
      const unsigned spikes = step_through(k, arrived, steps, kicks, pause, v, g, wake);
      vs[at] = v;
      gs[at] = g;
      if (!spikes) continue;

      wakes[at] = step + wake;
      const Volley volley = brains.volley(cell, spikes);
      unsigned long long entry = atomicAdd(logged, (unsigned long long)__popc(spikes));
      for (unsigned left = spikes; left && entry < capacity; left &= left - 1)
        log[entry++] = (long long)(step + __ffs(left) - 1) << 32 | at;
      const unsigned place = atomicAdd(queued + turn, 1u);
      if (place < kBlock) queue[place] = volley;
      else arrivals.send(volley, done, 0, 1);  // so many fire that each thread has its own
    }
    __syncthreads();
    if (threadIdx.x == 0) queued[turn ^ 1] = 0;
    send_together(arrivals, queue, min(queued[turn], unsigned(kBlock)), done);
  }
}
