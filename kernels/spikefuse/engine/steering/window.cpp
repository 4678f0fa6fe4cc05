// Takes a steered circuit through one window on a CPU, as steering.h says. Groups of neurons go
// through it in vector registers, and the few that do not stay calm are stepped again one by one.
#ifdef GENERATED

#include "../circuits/lanes.h"
#include "steering.h"

extern "C" void advance(const engine::Steering* given, engine::Outcome* outcome) {
  using namespace engine;
  const Steering s = *given;
  const Job& job = s.job;
  const Constants k = constants_of(job, 0);
  const Trial trial{job, k, 0};
  const Window now(job, s.first, job.window);
  const int neurons = job.neurons, slot = now.first % job.slots;
  // A neuron with a port never counts as calm.
  int* const statuses = after(job).row(&Neuron::status, kStatusOffset);
  for (int port = 0; port < s.port_count; ++port) statuses[s.ports[port].neuron] |= kKicked;
  on_threads(job.workers, outcome, [&](int) {
    const GroupNoise none{};
#pragma omp for schedule(static)
    for (int first = 0; first < neurons; first += kLanes) {
      const auto due = [&s, slot, first](int turn) { return sums_of(s, slot + turn) + first; };
      const auto neuron_of = [first](int lane) { return first + lane; };
      const int size = min(neurons - first, kLanes);
      const Rows<char> rows = after(job).from(first);
      Word wrong = step_calmly<true>(trial, now, rows, size, neuron_of, due, none);
      for (; wrong; wrong &= wrong - 1) {
        const int neuron = first + __builtin_ctzll(wrong);
        for (unsigned turns = step_neuron(s, trial, now, neuron); turns; turns &= turns - 1)
          send(s, neuron, now.first + __builtin_ctz(turns), 0, 1,
               [](int* sum, int weight) { __atomic_fetch_add(sum, weight, __ATOMIC_RELAXED); });
      }
      for (int turn = 0; turn < now.turns; ++turn) memset(due(turn), 0, kLanes * sizeof(int));
    }
  });
}

#endif
