// The lists of `Formula.lists`, built in one call: NumPy would take longer than an easy search.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "walk.h"

struct ListsJob {
  const int* numbers;  // literals as in DIMACS, with a 0 after each clause
  Long length, variables;
  int *clause_starts, *literals, *occurrence_starts, *occurrences;  // zeros, with room for all
  Long* counts;  // of the clauses that are kept, and of the literals in the longest
};

// Sorts a clause and drops its repeats. Returns its new end, or `first` if it is always true.
INLINE int* tidied(int* first, int* end) {
  if (end - first > 8) std::sort(first, end);
  else  // without branches that depend on the literals
    for (int* last = first + 1; last < end; ++last)
      for (int* at = last; at > first; --at) {
        const int low = std::min(at[-1], at[0]);
        at[0] ^= at[-1] ^ low, at[-1] = low;
      }
  end = std::unique(first, end);
  const auto opposite = [](int a, int b) { return (a ^ b) == 1; };
  return std::adjacent_find(first, end, opposite) == end ? end : first;
}

extern "C" void make_lists(const ListsJob* given) {
  const ListsJob job = *given;
  int clauses = 0, longest = 0, *first = job.literals, *end = first;
  for (Long at = 0; at < job.length; ++at) {
    if (const int number = job.numbers[at]) {
      *end++ = 2 * (std::abs(number) - 1) + (number < 0);
      continue;
    }
    end = tidied(first, end);
    longest = std::max(longest, int(end - first));
    if (end > first) job.clause_starts[++clauses] = end - job.literals;
    first = end;
  }

  // Each literal's list is filled from its end, which leaves the offset at its start.
  int* starts = job.occurrence_starts;
  for (const int* at = job.literals; at < end; ++at) ++starts[*at];
  for (Long literal = 0; literal < 2 * job.variables; ++literal)
    starts[literal + 1] += starts[literal];
  for (int clause = clauses - 1; clause >= 0; --clause)
    for (int at = job.clause_starts[clause]; at < job.clause_starts[clause + 1]; ++at)
      job.occurrences[--starts[job.literals[at]]] = clause;
  job.counts[0] = clauses, job.counts[1] = longest;
}
