// The step of plasticity.cu on the CPU, with the same results. Spikes are float32.
// A thread takes whole rows: it passes over one that spiked, and in the others it visits only the
// columns that spiked, unless those are so many that a vectorised pass is quicker.
#include <math.h>

#include <vector>

using Long = long long;

#define SPIKE float
#include "plasticity.h"

// It lies in memory as the first parameters of the GPU's kernel do.
struct Step {
  float* weights;
  Side pre, post;
  Rule rule;
};

constexpr Long kLeastToShare = 1 << 12;  // visits that repay waking the threads
constexpr Long kColumnsPerVisit = 8;    // that a pass takes in the time of one visit

extern "C" void stdp_step(const Step* job, Long threads) {
  const Side pre = job->pre, post = job->post;
  const float decay = job->rule.decay, up = job->rule.potentiation, down = -job->rule.depression;
  const float lowest = job->rule.lowest, highest = job->rule.highest;
  const auto clamped = [=](float w) { return w < lowest ? lowest : w > highest ? highest : w; };
  for (const Side& side : {pre, post})
    for (Long at = 0; at < side.size; ++at)
      side.next_trace[at] = fmaf(decay, side.trace[at], side.spikes[at]);
  std::vector<Long> columns;
  for (Long column = 0; column < pre.size; ++column)
    if (pre.spikes[column] != 0) columns.push_back(column);

  const bool shared = post.size * Long(columns.size() + 1) > kLeastToShare;
  const bool few = Long(columns.size()) * kColumnsPerVisit < pre.size;
#pragma omp parallel for num_threads(threads) if (shared) firstprivate(up, down, clamped)
  for (Long at = 0; at < post.size; ++at) {
    float* row = job->weights + at * pre.size;
    const float spike = post.spikes[at], trace = post.next_trace[at];
    const float *amounts = pre.spikes, *pre_trace = pre.next_trace;
    const Long width = pre.size;
    if (spike != 0) {
#pragma omp simd
      for (Long column = 0; column < width; ++column) {
        const float amount = amounts[column];
        const float raised = fmaf(up * spike, pre_trace[column], row[column]);
        row[column] = clamped(amount != 0 ? fmaf(down * amount, trace, raised) : raised);
      }
    } else if (few) {
      const Long ahead = at + 1 < post.size ? width : 0;
      for (const Long column : columns) {
        __builtin_prefetch(row + ahead + column, 1);
        row[column] = clamped(fmaf(down * amounts[column], trace, row[column]));
      }
    } else {
#pragma omp simd
      for (Long column = 0; column < width; ++column) {
        const float amount = amounts[column], old = row[column];
        const float lowered = clamped(fmaf(down * amount, trace, old));
        row[column] = amount != 0 ? lowered : old;
      }
    }
  }
}
