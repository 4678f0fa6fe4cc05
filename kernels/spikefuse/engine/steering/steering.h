// One window of a circuit that the host steers between runs, on either device. Python reads the
// layout of Steering, so each field is a word.
//
// State and sums stay on the device, and are changed in place. The host reaches a few neurons
// through their ports, which lie in its own memory, so a run needs no copy in either direction.
// A window's spikes arrive after it, so no neuron waits for another within a call of the kernel.
//
// Needs one input, no noise but kicks, and `slots` above `window` + `longest`. STEERED and WATCHED
// are the offsets of two variables in a Neuron.
#pragma once

#include "../circuits/neuron.h"

namespace engine {

static_assert(kInputs == 1 && !kDraws);

struct alignas(16) Port {
  double steered, watched;
  long long role;      // the odds of a kick << 3 | the neuron's flags
  long long trace;     // its row in `traces`, or -1
  int neuron, spikes;  // the latter of this run
  int next, end;       // of its given kicks
};

struct Steering {
  Job job;  // its `start` and `stop` are those of the run, and `after` is the state
  const int* port_of;  // of each neuron, or -1
  Port* ports;
  const int* given;  // the steps of kicks, ascending for each port
  double* traces;    // the watched variable as each step of the run begins
  int* ring;         // sums as [turn % slots, pitch]
  Int first, port_count;
};


inline int* sums_of(const Steering& s, unsigned slot) {
  return s.ring + wrapped(slot, s.job.slots) * (long long)s.job.pitch;
}

inline double watched(const Neuron& n) {
  double value;
  each_variable([&](auto member, int offset) {
    if (offset == WATCHED) value = n.*member;
  });
  return value;
}

// Returns a bit for each turn with a kick.
inline unsigned steer(const Steering& s, Window now, Port& port, Neuron& n) {
  n.status = n.status & ~kFlags | port.role & kFlags;
  each_variable([&](auto member, int offset) {
    if (offset == STEERED) n.*member = port.steered;
  });
  const Driven one{(long long)port.neuron << 33 | port.role >> 3};
  unsigned kicks = 0;
  for (int call = 0; one.odds() && call < now.kick_calls(); ++call)
    kicks |= now.kicks(s.job, 0, one, call);
  for (int turn; port.next < port.end && (turn = s.given[port.next] + 1 - now.first) < now.turns;)
    kicks |= 1u << turn, ++port.next;
  return kicks;
}

// Returns a bit for each turn with a spike that is to be sent.
inline unsigned step_neuron(const Steering& s, const Trial& trial, Window now, int neuron) {
  const Job& job = s.job;
  const unsigned slot = now.first % job.slots;
  Neuron n = after(job).get(neuron);
  const int index = s.port_of[neuron];
  Arrived due[kMostTurns];  // all loads come first, so that their latencies overlap
#pragma unroll
  for (int turn = 0; turn < kMostTurns; ++turn)
    if (turn < now.turns) due[turn].of[0] = sums_of(s, slot + turn)[neuron];
  Port port;
  unsigned kicks = 0;
  double* trace = nullptr;
  if (index >= 0) {
    port = s.ports[index], kicks = steer(s, now, port, n);
    const long long begun = now.first - job.start;
    if (port.trace >= 0) trace = s.traces + port.trace * (job.stop - job.start) + begun;
  }
  Walk walk{n, trial, neuron, now.first};
#pragma unroll
  for (int turn = 0; turn < kMostTurns; ++turn) {
    if (turn == now.turns) break;
    if (due[turn].of[0]) sums_of(s, slot + turn)[neuron] = 0;
    if (now.finishes(turn)) walk.finish_step(turn, due[turn], kicks >> turn & 1);
    if (turn == now.begun) break;
    if (trace) trace[turn] = watched(n);
    walk.begin_step(turn, {});
  }
  walk.end(now.begun);
  after(job).put(neuron, n);
  if (index >= 0) {
    if (now.is_first) port.spikes = 0;
    for (unsigned turns = walk.spikes; turns; turns &= turns - 1) ++port.spikes;
    port.watched = watched(n), s.ports[index] = port;
  }
  return n.status & kSilenced ? 0 : walk.spikes;
}

// Calls add(sum, weight) for every `every`th of the neuron's synapses.
template <class Add>
void send(const Steering& s, int neuron, int step, int skipped, int every, Add add) {
  const Job& job = s.job;
  const unsigned slot = (step + 1) % job.slots;
  const long long end = job.starts[neuron + 1];
#pragma unroll 4
  for (long long at = job.starts[neuron] + skipped; at < end; at += every) {
    const Synapse synapse(job, job.synapses[at]);
    add(sums_of(s, slot + synapse.delay) + synapse.line, job.weights[at]);
  }
}

}  // namespace engine
