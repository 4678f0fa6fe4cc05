// Advances many trials of the connectome model from step `start` to before `stop`.
// On each step, for each neuron that is awake, in volts and rounding each operation:
//   v <- c0 + (cg g + cv v);  g <- gd g + synapse * (sum of the signed counts that arrive)
//   if v > threshold: spike, v <- reset, g <- 0, rest until step + refractory;  else v += any kick
// A window is at most `delay` steps, so all its arrivals come from earlier ones. A thread takes a
// cell (trial * neurons + neuron) through a window in registers, its block sends the spikes as
// integer counts, whose order is free, and the grid meets once. Any number of cells will do.
// Spikes are step << 32 | cell. `in_flight` has those of the last `delay` steps.
// Needs a cooperative launch of BLOCK threads, --fmad=false, window <= kWindow,
// slots > ceil(delay / window), fewer than 2^31 cells, and zeros in `counts` and `marks`.
#include <cooperative_groups.h>

#include "../stepping/dealing.cuh"
#include "../stepping/log.cuh"
#include "../stepping/philox.h"
#include "arrivals.cuh"
#include "coefficients.h"

#ifndef BLOCK
#define BLOCK 576
#endif
#ifndef RESIDENT
#define RESIDENT 2  // blocks on each multiprocessor
#endif

namespace {

constexpr int kBlock = BLOCK;
constexpr int kSilenced = 1, kDriven = 2;  // a status is the steps left to rest << 2, with these

struct Driven {
  long long cell, trial, odds;
};

struct Noise {
  const Driven* driven;
  long long count;
  unsigned long long seed;
  unsigned neurons;

  // Eight threads share a cell, each with four steps. The last warps, which have the fewest cells
  // to advance, come first.
  __device__ void draw(const Arrivals& arrivals, Window window) const {
    const int steps = min(arrivals.window, arrivals.stop - window.step), skip = window.step % 4;
    const unsigned rank = kBlock - 1 - threadIdx.x, offset = rank % 8 * 4;
    if (steps <= 0 || offset >= skip + steps) return;
    for (long long at = dealt(rank) / 8; at < count; at += gridDim.x * (kBlock / 8)) {
      const Driven one = driven[at];
      const unsigned cell = unsigned(one.cell), quartet = (window.step + offset) / 4;
      const unsigned four = four_kicks(quartet, cell % neurons, one.trial, seed, one.odds);
      arrivals.kick(arrivals.place(window, cell), four << offset >> skip & (1u << steps) - 1);
    }
  }
};

__device__ Volley volley_of(const long long* starts, unsigned neurons, unsigned cell, int status) {
  const unsigned neuron = cell % neurons;
  const long long first = __ldg(starts + neuron), last = __ldg(starts + neuron + 1);
  return {first, status & kSilenced ? 0 : int(last - first), cell, cell - neuron, 0};
}

// Most cells neither rest, spike nor get a kick in a window. Returns false if this one spikes.
__device__ bool coast(const Coefficients& k, const Real (&input)[kWindow], int steps, Real v,
                      Real g, Real* v_after, Real* g_after) {
  bool crossed = false;
#pragma unroll
  for (int step = 0; step < kWindow; ++step) {
    if (step == steps) break;
    v = k.c0 + (k.cg * g + k.cv * v);
    g = k.gd * g + input[step];
    crossed |= v > k.threshold;
  }
  if (!crossed) *v_after = v, *g_after = g;
  return !crossed;
}

// The whole model. Returns a bit for each step with a spike. `wake` counts from the window's start.
__device__ unsigned step_through(const Coefficients& k, const Real (&input)[kWindow], int steps,
                                 unsigned kicks, int pause, Real& v, Real& g, int& wake) {
  unsigned spikes = 0;
#pragma unroll
  for (int step = 0; step < kWindow; ++step) {
    const Real next = k.c0 + (k.cg * g + k.cv * v);
    const bool awake = (step >= wake) & (step < steps), fires = awake & (next > k.threshold);
    v = fires ? k.reset : !awake ? v : kicks >> step & 1 ? next + k.kick : next;
    g = fires ? 0 : awake ? k.gd * g + input[step] : g;
    if (fires) spikes |= 1u << step, wake = step + pause;
  }
  return spikes;
}

// Each volley starts at the warp where the last one ended, so short ones travel side by side.
__device__ void send_together(const Arrivals& arrivals, const Volley* queue, int queued,
                              Window now) {
  unsigned lane = threadIdx.x;
  for (int at = 0; at < queued; ++at) {
    arrivals.send(queue[at], now, lane, kBlock);
    lane = (lane + kBlock - (queue[at].edges + kWarp - 1) / kWarp * kWarp % kBlock) % kBlock;
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kBlock, RESIDENT)
    advance(const Coefficients* coefficients, const long long* starts, const int* targets,
            const int* weights, const long long* driven, Real* vs, Real* gs, int* statuses,
            int4* counts, unsigned* marks, const long long* in_flight, long long neurons,
            long long cells, long long driven_count, long long pending, long long start,
            long long stop, long long window, long long slots, long long delay,
            long long refractory, unsigned long long seed, long long* spikes,
            unsigned long long* logged, unsigned long long capacity) {
  __shared__ Volley queue[kBlock];
  __shared__ unsigned queued[2];  // windows take turns, so one is reset while the other is read
  const Coefficients k = *coefficients;
  const Arrivals arrivals{targets,     weights,    counts,     marks,    cells,
                          int(window), int(slots), int(delay), int(stop)};
  const Noise noise{reinterpret_cast<const Driven*>(driven), driven_count, seed, unsigned(neurons)};
  const Log log{spikes, logged, capacity};

  Window now{0, int(start)};
  if (threadIdx.x == 0) queued[0] = 0;
  noise.draw(arrivals, now);
  for (long long at = blockIdx.x; at < pending; at += gridDim.x) {
    const unsigned cell = unsigned(in_flight[at]);
    const int step = int(in_flight[at] >> 32), ago = (now.step - step - 1) / arrivals.window + 1;
    const Window then{arrivals.slots - ago, now.step - ago * arrivals.window};
    Volley volley = volley_of(starts, unsigned(neurons), cell, statuses[cell]);
    volley.steps = 1u << (step - then.step);
    arrivals.send(volley, then, threadIdx.x, kBlock);
  }

  for (int turn = 0; now.step < arrivals.stop; now = arrivals.after(now), turn ^= 1) {
    cooperative_groups::this_grid().sync();
    const int steps = min(arrivals.window, arrivals.stop - now.step);
    for (unsigned cell = dealt(threadIdx.x); cell < cells; cell += gridDim.x * kBlock) {
      Real v = vs[cell], g = gs[cell], input[kWindow] = {};
      const int status = statuses[cell];
      const unsigned kicks = arrivals.take(arrivals.place(now, cell), k.synapse, input);
      int wake = status >> 2;
      const auto coasts = [&](int length) {
        return coast(k, input, length, v, g, vs + cell, gs + cell);
      };
      // With a constant length, the compiler drops the test on each step.
      if (!(wake | kicks) && (steps == kWindow ? coasts(kWindow) : coasts(steps))) continue;

      Volley volley = volley_of(starts, unsigned(neurons), cell, status);
      const int pause = status & kDriven ? 1 : max(int(refractory), 1);
      volley.steps = step_through(k, input, steps, kicks, pause, v, g, wake);
      vs[cell] = v;
      gs[cell] = g;
      statuses[cell] = max(wake - steps, 0) << 2 | status & 3;
      if (!volley.steps) continue;
      if (const unsigned place = atomicAdd(queued + turn, 1u); place < kBlock) {
        queue[place] = volley;
      } else {  // so many fire that each thread has its own
        log.record(cell, volley.steps, now.step);
        arrivals.send(volley, now, 0, 1);
      }
    }
    noise.draw(arrivals, arrivals.after(now));
    __syncthreads();
    if (threadIdx.x == 0) queued[turn ^ 1] = 0;
    const unsigned volleys = min(queued[turn], unsigned(kBlock));
    if (const unsigned at = kBlock - 1 - threadIdx.x; at < volleys)
      log.record(queue[at].cell, queue[at].steps, now.step);
    send_together(arrivals, queue, volleys, now);
  }
}
