// Cosine scores of queries[count, width] against keys[key_count, width] on the CPU, or each query's
// k best.
//   score = q . k / sqrt(max(|q|^2, 1e-36) * max(|k|^2, 1e-36))
// A task takes one group of queries and one split of the keys, and finds each key's norm as it
// reads the key. For the best, scores are compared with a bar while they are in the cache, which
// saves writing and searching the matrix of scores. No result depends on the number of threads.
#include <omp.h>

#include <numeric>

#include "../tensors/scratch.h"
#include "panels.h"
#include "shortlist.h"

namespace {

struct Task {
  i64 split, first_query, count;
};

struct Plan {
  i64 threads, group_size, groups, splits, split_size;

  Plan(const CpuSearch& s, i64 most_threads) {
    // Transposing a key costs as much as several queries do.
    const bool small = double(s.key_count) * s.width * (s.query_count + 8) < kLeastToShare;
    const i64 panels = std::max<i64>(1, ceil_div(s.key_count, kKeys));
    threads = small ? 1 : most_threads;
    // Each split fills lists of its own, so many queries are rather shared out by groups.
    groups = ceil_div(s.query_count, kGroup);
    if (s.query_count >= 64 * threads || panels < threads) groups = round_up(groups, threads);
    splits = std::min(panels, threads / std::gcd(threads, groups));
    group_size = ceil_div(s.query_count, groups), groups = ceil_div(s.query_count, group_size);
    split_size = ceil_div(panels, splits) * kKeys;
  }
};

// Calls use(task, panel, first_key) for each panel of each task, in the order of the keys.
template <class Use> void scan(const CpuSearch& s, const Plan& plan, i64* missing_bytes, Use use) {
  const Scratch<Panel> panels(plan.threads, missing_bytes);
  const Scratch<float> all_units(plan.threads * plan.group_size * s.width, missing_bytes);
  if (*missing_bytes) return;
#pragma omp parallel for num_threads(plan.threads) schedule(static)
  for (i64 number = 0; number < plan.groups * plan.splits; ++number) {
    Panel& panel = panels.get()[omp_get_thread_num()];
    float* const units = all_units.get() + omp_get_thread_num() * plan.group_size * s.width;
    const i64 first = number / plan.splits * plan.group_size;
    const Task task{number % plan.splits, first, std::min(plan.group_size, s.query_count - first)};
    for (i64 q = 0; q < task.count; ++q)
      normalise(s.queries + (first + q) * s.width, s.width, units + q * s.width);
    const i64 end = std::min(s.key_count, (task.split + 1) * plan.split_size);
    for (i64 key = task.split * plan.split_size; key < end; key += kKeys) {
      panel.multiply(s, units, task.count, key);
      use(task, panel, key);
    }
  }
}

// Lists the best of queries that are few enough for all their shortlists to be kept.
void list_some(const CpuSearch& s, i64 threads, i64* missing_bytes) {
  const Plan plan(s, threads);
  const i64 k = s.k, size = std::min(Shortlist::capacity(k), plan.split_size);
  const Scratch<Rank> ranks(s.query_count * plan.splits * size, missing_bytes);
  const Scratch<Shortlist> all_lists(plan.splits * s.query_count, missing_bytes);
  if (*missing_bytes) return;
  const auto list = [&](i64 split, i64 query) {
    return all_lists.get() + split * s.query_count + query;
  };
  for (i64 split = 0; split < plan.splits; ++split)
    for (i64 query = 0; query < s.query_count; ++query)
      *list(split, query) = {ranks.get() + (query * plan.splits + split) * size};

  scan(s, plan, missing_bytes, [&](const Task& task, const Panel& panel, i64 key) {
    Shortlist* const lists = list(task.split, task.first_query);
    for (i64 q = 0; q < task.count; ++q)
      UNROLLED for (int a = 0; a < kAcross; ++a)
        lists[q].offer(panel.scores(q, a), key + a * kLanes, k);
  });

#pragma omp parallel for num_threads(plan.threads) if (s.query_count > 1 && s.query_count * k > 256)
  for (i64 query = 0; query < s.query_count; ++query) {
    Shortlist best = *list(0, query);  // the ranks of the query's other lists follow its own
    for (i64 split = 1; split < plan.splits; ++split) {
      const Shortlist& other = *list(split, query);
      std::memmove(best.ranks + best.count, other.ranks, other.count * sizeof(Rank));
      best.count += other.count;
    }
    best.cut(k);
    std::sort(best.ranks, best.ranks + best.count);
    for (i64 place = 0; place < k; ++place) {
      s.scores[query * k + place] = place < best.count ? best.ranks[place].score() : -INFINITY;
      s.indices[query * k + place] = place < best.count ? best.ranks[place].index() : -1;
    }
  }
}

}  // namespace

extern "C" void write_scores(const CpuSearch* search, i64 threads, i64* missing_bytes) {
  const CpuSearch& s = *search;
  if (!s.query_count) return;
  const Plan plan(s, threads);
  scan(s, plan, missing_bytes, [&](const Task& task, const Panel& panel, i64 first_key) {
    const i64 keys = s.key_count;
    for (i64 q = 0; q < task.count; ++q)
      for (i64 a = 0, key = first_key; a < kAcross; ++a, key += kLanes)
        store(s.scores + (task.first_query + q) * keys + key, panel.scores(q, a), keys - key);
  });
}

extern "C" void list_best(const CpuSearch* search, i64 threads, i64* missing_bytes) {
  const CpuSearch& s = *search;
  const i64 parts = s.k ? ceil_div(s.query_count, kGroup * threads) : 0;
  for (i64 part = 0; part < parts && !*missing_bytes; ++part) {
    // The parts are even, since a last one of few queries would be summed in another order.
    const i64 first = s.query_count * part / parts;
    CpuSearch some = s;
    some.query_count = s.query_count * (part + 1) / parts - first;
    some.queries += first * s.width, some.scores += first * s.k, some.indices += first * s.k;
    list_some(some, threads, missing_bytes);
  }
}
