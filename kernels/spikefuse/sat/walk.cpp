// Local search on the CPU, one walker at a time on each thread. A flip takes a random false clause,
// chooses one of its variables by break count, and visits only the clauses that hold it.
// The loops over those clauses have no branch that depends on them.
#include <omp.h>

#include <algorithm>
#include <vector>

#include "host.h"
#include "lists.h"
#include "walk.h"

struct Walker : State {
  int* changed;  // room for the clauses of any one literal

  INLINE int restart(const Job& job) {
    for (int word = 0; word < words; ++word) assignment[word] = fresh_word(word);
    std::fill_n(breaks, job.variables, 0);
    int false_count = 0;
    for (int clause = 0; clause < job.clauses; ++clause) {
      const Cell cell = counted(job, clause);
      const bool is_false = Index(cell) == 0, is_critical = Index(cell) == 1;
      cells[clause] = is_false ? Cell(false_count) << kHalf : cell;
      list[false_count] = clause, false_count += is_false;
      breaks[(cell >> kHalf) & -Cell(is_critical)] += is_critical;
    }
    return false_count;
  }

  INLINE unsigned choose(const Job& job, int clause, unsigned random) const {
    const int *first = job.literals + job.clause_starts[clause];
    const int *end = job.literals + job.clause_starts[clause + 1];
    int least = 0x7FFFFFFF;
    if (!job.weights)
      for (const int* at = first; at < end; ++at) least = std::min(least, breaks[*at >> 1]);
    unsigned total = 0;
    for (const int* at = first; at < end; ++at)
      total += weight(job, breaks[*at >> 1], least, random);
    const unsigned target = below(total, random);
    unsigned passed = 0, sum = 0;
    for (const int* at = first; at < end - 1; ++at)
      passed += (sum += weight(job, breaks[*at >> 1], least, random)) <= target;
    return first[passed];
  }

  INLINE unsigned flip(const Job& job, Bits random, int& false_count) {
    const unsigned literal = choose(job, list[below(false_count, random >> 32)], random);
    const unsigned variable = literal / 2;
    const Cell share = share_of(variable);
    const int* starts = job.occurrence_starts;
    assignment[variable / 32] ^= 1u << variable % 32;

    int made = 0;
    for (int at = starts[literal], end = starts[literal + 1]; at < end; ++at) {
      const int clause = job.occurrences[at];
      const Cell cell = cells[clause];
      const bool was_false = Index(cell) == 0, was_critical = Index(cell) == 1;
      changed[made] = clause, made += was_false;
      cells[clause] = cell + (share & (Cell(was_false) - 1));
      breaks[spare_unless(was_critical, cell >> kHalf, job, at)] -= 1;
    }
    for (int at = 0; at < made; ++at) {
      const Cell place = cells[changed[at]];
      const Index last = list[--false_count];
      list[place >> kHalf] = last, cells[last] = place;
      cells[changed[at]] = share;
    }
    for (int at = starts[literal ^ 1], end = starts[(literal ^ 1) + 1]; at < end; ++at) {
      const int clause = job.occurrences[at];
      const Cell cell = cells[clause] - share;
      const bool is_false = Index(cell) == 0;
      cells[clause] = cell | (Cell(false_count) << kHalf & -Cell(is_false));
      list[false_count] = clause, false_count += is_false;
      breaks[spare_unless(Index(cell) == 1, cell >> kHalf, job, at)] += 1;
    }
    breaks[variable] = made;
    return variable;
  }

  // To avoid a branch, an update that does not matter goes to a spare counter. There are eight, so
  // that one such update need not wait for the last.
  static INLINE unsigned spare_unless(bool matters, unsigned variable, const Job& job, int turn) {
    const unsigned spare = job.variables + (turn & 7);
    return spare ^ ((spare ^ variable) & -unsigned(matters));
  }

  INLINE void remember(int place, unsigned variable) { trail[place] = variable; }

  INLINE void keep_best(int trail_length) {
    if (trail_length > words) std::copy_n(assignment, words, best);
    else
      for (int at = 0; at < trail_length; ++at) best[trail[at] / 32] ^= 1u << trail[at] % 32;
  }

  INLINE Long finish(const Job& job) const { return __atomic_load_n(job.finish, __ATOMIC_RELAXED); }

  INLINE void announce(const Job& job, Long flips) const {
#pragma omp critical
    __atomic_store_n(job.finish, std::min(finish(job), flips), __ATOMIC_RELAXED);
  }
};

static void walk_all(const Job& given, Long threads) {
#pragma omp parallel num_threads(threads)
  {
    const Job job = given;
    std::vector<int> changed(job.clauses + 1);
#pragma omp for schedule(dynamic) nowait
    for (Long index = 0; index < job.walkers; ++index) {
      char* memory = job.states + index * job.state_bytes;
      Walker walker = {{job, index, memory}, changed.data()};
      walk(job, walker);
      *reinterpret_cast<Counters*>(memory) = walker.counters;
    }
  }
}

extern "C" void advance(const Job* job, Long threads) { walk_all(*job, threads); }
