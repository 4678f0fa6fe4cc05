// Draws the rows from `first` on as draw.h says, a block for each, in no order within a row.
// The synapses never cross the bus, and the host holds none of them.
#include "draw.h"

extern "C" __global__ void draw(const engine::Drawing job) {
  const int source = job.first + blockIdx.x;
  const long long row = job.starts[source] - job.starts[job.first];
  engine::draw_row(job, source, threadIdx.x, blockDim.x,
                   [&](long long place, unsigned synapse, int weight) {
                     job.synapses[row + place] = synapse;
                     if (job.weights) job.weights[row + place] = weight;
                   });
}
