// A circuit's synapses as broadcast.cu reads them: by source, and then by the target's block.
//
// A cut says where those of one source and block begin. A synapse is urgent if it may arrive in the
// window right after its spike's. With URGENT, those come first, and the cut itself holds up to so
// many. One load then gives all that the next window needs, and the rest can wait for a window.
#pragma once

#include "shared_cells.cuh"

namespace engine {

constexpr int kUrgent = URGENT;
constexpr unsigned kPressing = 1u << 31;  // of `first`: some urgent synapses are not in the cut

// A synapse without weight is quicker to add than to skip. Different ones share no address.
inline unsigned blank(unsigned which) { return which % 8; }

struct alignas(kUrgent ? 16 : 4) Cut {
  unsigned words[1 + kUrgent];  // `first`, and the synapses that it holds

  unsigned first() const { return kUrgent ? words[0] & ~kPressing : words[0]; }
};

inline const Cut* cuts_of(const Job& job, unsigned neuron) {
  return reinterpret_cast<const Cut*>(job.cuts) + neuron * (job.workers + 1);
}

inline Cut loaded(const Cut* from) {
  Cut cut;
  if constexpr (!kUrgent) cut.words[0] = __ldg(from->words);
#pragma unroll
  for (int at = 0; at < kUrgent; at += 4) {
    const uint4 four = __ldg(reinterpret_cast<const uint4*>(from->words + at));
    unsigned* const to = cut.words + at;
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
  }
  return cut;
}

inline unsigned end_of(const Cut* cut) { return Cut{{__ldg(cut[1].words)}}.first(); }

}  // namespace engine

// Sorts the synapses of the neurons from `first` on into `sorted` and `cuts`. The job has only
// their synapses and weights. Needs a block for each neuron, of `workers` + 1 threads.
extern "C" __global__ void partition(long long first, engine::Cut* cuts, unsigned* sorted,
                                     const UNCOPIED engine::Job job) {
  using namespace engine;
  __shared__ unsigned urgent[1024], others[1024], firsts[1024];
  const int neuron = first + blockIdx.x, own = threadIdx.x;
  const unsigned skipped = job.starts[first], begin = job.starts[neuron];
  // Calls f(synapse, weight, its block, the next place for its kind in that block).
  const auto each = [&](auto f) {
    __syncthreads();
    for (unsigned at = begin + own; at < job.starts[neuron + 1]; at += blockDim.x) {
      const Synapse x(job, job.synapses[at - skipped]);
      const int block = block_of(job, x.line / kInputs);
      unsigned* const count = kUrgent && x.delay < 2 * kWindow - 1 ? urgent : others;
      f(x, job.weights ? job.weights[at - skipped] : 1, block, atomicAdd(count + block, 1u));
    }
    __syncthreads();
  };
  urgent[own] = others[own] = 0;
  each([](auto...) {});
  const unsigned pressing = urgent[own], count = pressing + others[own];
  others[own] = count - min(count, unsigned(kUrgent));
  __syncthreads();
  firsts[own] = begin;
  for (int block = 0; block < own; ++block) firsts[own] += others[block];
  __syncthreads();
  urgent[own] = 0, others[own] = pressing;
  cuts += neuron * blockDim.x;
  cuts[own].words[0] = firsts[own] | (pressing > kUrgent ? kPressing : 0);
  for (int at = count; at < kUrgent; ++at) cuts[own].words[1 + at] = blank(neuron);
  each([&](Synapse x, int weight, int block, unsigned place) {
    const int row = (x.delay - job.shortest) * job.room, cell = cell_of(job, x.line / kInputs);
    const unsigned offset = row * kInputs + cell * kCellPitch + x.line % kInputs;
    unsigned& to = int(place) < kUrgent ? cuts[block].words[1 + place]
                                        : sorted[firsts[block] + place - kUrgent];
    to = unsigned(weight) << 16 | offset;
  });
}
