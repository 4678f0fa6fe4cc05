// Draws the rows from `first` to before `end` as draw.h says, and sorts each for threads.cpp.
#include <math.h>

#include <algorithm>
#include <vector>

#include "draw.h"

extern "C" void draw(const engine::Drawing* given) {
  const engine::Drawing job = *given;
#pragma omp parallel num_threads(job.threads)
  {
    std::vector<unsigned long long> keys;
#pragma omp for schedule(dynamic, 16)
    for (int source = job.first; source < job.end; ++source) {
      keys.resize(job.starts[source + 1] - job.starts[source]);
      engine::draw_row(job, source, 0, 1, [&](long long place, unsigned synapse, int weight) {
        keys[place] = 1ull * synapse << 32 | unsigned(weight);
      });
      std::sort(keys.begin(), keys.end());
      long long at = job.starts[source] - job.starts[job.first];
      for (const unsigned long long key : keys) {
        if (job.weights) job.weights[at] = int(key);
        job.synapses[at++] = key >> 32;
      }
    }
  }
}
