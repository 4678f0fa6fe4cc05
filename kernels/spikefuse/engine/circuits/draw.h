// Draws rows of a circuit's synapses, as wiring.py lays them out, and equal in every bit to those
// of projection.py. Python reads these layouts, so each field is a word.
#pragma once

#include "../../stepping/normal.h"

namespace engine {

struct Quantiles {
  double mean, sd, low, high;
  unsigned long long first, span;

  ON_EITHER int whole_at(const Segment* table, unsigned word) const {
    const unsigned quantile = first + (word * span >> 32);
    const unsigned tail = quantile >> 31 ? quantile ^ 0x7FFFFFFF : quantile;
    const double value = mean + sd * normal(table, tail);
    return int(floor((value < low ? low : value > high ? high : value) + 0.5));
  }
};

struct Projection {
  Quantiles delays, weights;
  long long first_start;  // of its sources, in `projection_starts`
  long long first_source, sources, first_target, targets, input;
  unsigned long long stream;
};

struct Drawing {
  const Projection* projections;
  const long long *projection_starts, *starts;
  const Segment* normals;
  unsigned* synapses;  // of the rows from `first` on, like the weights
  int* weights;        // null if each is 1
  unsigned long long seed;
  long long projection_count, inputs, delay_bits, first, end, threads;
};

// Calls f(place in the row, synapse, weight) for every `lanes`-th of each projection's synapses.
template <class F>
ON_EITHER void draw_row(const Drawing& job, int source, int lane, int lanes, F f) {
  long long place = 0;
  for (int index = 0; index < job.projection_count; ++index) {
    const Projection& p = job.projections[index];
    const unsigned own = source - p.first_source;
    if (own >= p.sources) continue;
    const long long* const start = job.projection_starts + p.first_start + own;
    const unsigned count = start[1] - start[0];
    const unsigned long long targets = p.targets;
    for (unsigned at = lane; at < count; at += lanes) {
      const Words x = philox({at, unsigned(source), 0, unsigned(p.stream)}, job.seed);
      const unsigned target = p.first_target + (x.a * targets + (x.d * targets >> 32) >> 32);
      const unsigned line = target * job.inputs + p.input;
      f(place + at, line << job.delay_bits | p.delays.whole_at(job.normals, x.b),
        p.weights.whole_at(job.normals, x.c));
    }
    place += count;
  }
}

}  // namespace engine
