// What host.py asks of the CPU's walkers, each in one call.
#pragma once

#include <cstdlib>
#include <tuple>

#include "walk.h"

static void walk_all(const Job& given, Long threads);  // in walk.cpp

// `standing` gets the best walker's fewest false clauses and flips, all walkers' flips, and the
// best walker. Ties are broken as in `Walkers.best`.
extern "C" void search(const Job* given, Long threads, Long* standing) {
  Job job = *given;
  Long finish = job.until;
  job.finish = &finish;
  walk_all(job, threads);
  std::tuple<Long, Long, Long> best = {job.clauses + 1, 0, 0};
  standing[2] = 0;
  for (Long walker = 0; walker < job.walkers; ++walker) {
    const auto& counters = *reinterpret_cast<Counters*>(job.states + walker * job.state_bytes);
    best = std::min(best, {counters.fewest_false, counters.flips, walker});
    standing[2] += counters.flips;
  }
  std::tie(standing[0], standing[1], standing[3]) = best;
}

struct Answer {
  const int* numbers;  // as in ListsJob
  Long length, variables;
  const unsigned* bits;
  bool* values;
  Long* false_clauses;
};

// Unpacks an assignment, and counts its false clauses in the formula as it was given.
extern "C" void answer(const Answer* given) {
  const Answer job = *given;
  for (Long at = 0; at < job.variables; ++at) job.values[at] = job.bits[at / 32] >> at % 32 & 1;
  Long count = 0;
  bool holds = false;
  for (Long at = 0; at < job.length; ++at)
    if (const int number = job.numbers[at])
      holds |= job.values[std::abs(number) - 1] == (number > 0);
    else count += !holds, holds = false;
  *job.false_clauses = count;
}
