// What the host hands to a circuit's kernel. Python reads this layout, so each field is a word.
//
// A launch takes its trials from step `start` to before `stop`. It reads their state from `before`
// and writes it to `after`, so the host can repeat it if the log was too short. Nothing else lasts
// from one launch to the next but the spikes in flight, whose synapses are followed once more.
#pragma once

#include "../kernel/int.h"

namespace engine {

using Word = unsigned long long;

struct Job {
  const char* constants;
  const float* normals;  // the table of normal.h
  // A neuron has a line for each of its inputs. Synapses are as in wiring.py, or in cuts.cuh.
  const long long* starts;
  const unsigned *synapses, *cuts;
  const int* weights;
  // A row of `cells` values for each variable. A trial takes `pitch`, or 0 if all are alike.
  const char* before;
  char* after;
  Int before_cells, before_pitch, cells, pitch;
  const long long* conditions;  // a Condition for each trial, then the lists that those point into
  const long long* in_flight;   // ascending: trial * (longest + 1) + steps since start - longest
  long long* log;               // in any order: trial * (stop - start) + step; both << 32 | neuron
  Word* logged;                 // zero, like the scratch after it; it counts past `capacity`
  long long capacity;
  unsigned long long seed;
  double dt;
  Int constants_pitch, most_listed, pending;
  Int neurons, trials, start, stop, pause;
  Int shortest, longest, delay_bits, delay_base;  // a delay is its bits plus the base
  Int window, slots, stages;  // the last is 0 unless the synapses are as in stages.cuh
  Int workers, groups, hub_synapses;  // see scatter.cu
  Int room, queue_words, page, busy_events, normals_fit;  // see broadcast.cu
};

constexpr int kScratch = 32;  // words from `logged` to the scratch

struct Condition {
  long long number;                 // trials with the same one have the same noise
  long long driven, silenced, end;  // where its lists begin and end
};

// Driven neurons are kicked at random, and are never refractory.
struct Driven {
  long long entry;

  int neuron() const { return entry >> 33; }
  long long odds() const { return entry & (1ll << 33) - 1; }  // in a step, out of 2^32
};

}  // namespace engine
