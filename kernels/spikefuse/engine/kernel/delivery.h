// How spikes reach their synapses on a CPU: older spikes first, then by source and by synapse.
// A box is ready once its first word is (window + 1) << 32 | count.
#pragma once

namespace engine {

inline void hold(Tile tile, const Channel& c, Entry* held, int* counts, const Window& now,
                 int first_word, const unsigned* flags) {
  for (int at = tile.begin / 32; 32 * at < tile.end; ++at) {
    if (!flags[at]) continue;
    const Entry word = now.step.at * c.words + first_word + at;
    list_of(c, held, now)[counts[now.number % 4]++] = word << 32 | flags[at];
  }
}

inline void post(const Worker& w, const Channel& c, Entry* held, int* counts, const Window& now) {
  if (!now.step.at_last()) return;
  counts[(now.number + 2) % 4] = 0;
  if (!c.posts) return;
  const int count = counts[now.number % 4];
  Entry* const box = box_of(w, c, now.number, w.index);
  std::copy_n(list_of(c, held, now), count, box + c.header);
  poke(box, Entry(now.number + 1) << 32 | count);
}

// Calls follow(first, end, age) for the edges of each spike.
template <class Follow> void gather(const Worker& w, const Channel& c, const Route& r, Entry* held,
                                    const int* counts, const Window& now, Follow follow) {
  const Feed *const feeds = r.feeds + r.first_feeds[w.index], *const end =
                                                                  r.feeds +
                                                                  r.first_feeds[w.index + 1];
  for (int which = 0; which < r.age_count; ++which) {
    const int age = r.ages[which];
    if (age > now.number) continue;
    for (const Feed* feed = feeds; feed < end; ++feed) {
      const Entry* entries = list_of(c, held, now);
      int count = counts[now.number % 4];
      if (!r.local) {
        const Entry* const box = box_of(w, c, now.number - age, feed->sender);
        await([&] { return peek(box) >> 32 == unsigned(now.number - age + 1); });
        entries = box + c.header, count = int(*box);
      }
      for (int at = 0; at < count; ++at) {
        const Spikes spikes = spikes_of(c, r, *feed, int(entries[at] >> 32), age);
        for (unsigned bits = unsigned(entries[at]); bits; bits &= bits - 1) {
          const unsigned* const cut = r.cuts + spikes.cut + __builtin_ctz(bits) * r.stride;
          follow(cut[0], cut[1], spikes.age);
        }
      }
    }
  }
}

// Calls visit(edge, age) for each synapse that is due.
template <class Visit, class Finish>
void deliver(const Worker& w, const Channel& c, const Route& r, Entry* held, const int* counts,
             const Window& now, Visit visit, Finish) {
  if (now.number < r.batched_steps) {
    for (int batch = r.first_batches[now.number]; batch < r.first_batches[now.number + 1];
         ++batch) {
      const unsigned* const cut = r.cuts + r.batch_cuts + batch * w.count + w.index;
      for (unsigned at = cut[0]; at < cut[1]; ++at) visit(at, kBatched);
    }
  }
  gather(w, c, r, held, counts, now, [&](unsigned first, unsigned end, int age) {
    if (r.age_count > 1) {
      first = first_with(r.delays, first, end, age);
      end = first_with(r.delays, first, end, age + 1);
    }
    for (unsigned at = first; at < end; ++at) visit(at, age);
  });
}

// Adds each edge of the window's spikes to the ring's cell for its target and step of arrival.
inline void accumulate(const Worker& w, const Channel& c, const Route& r, Entry* held,
                       const int* counts, const Window& now, const Ring& ring, const Wheel& slot) {
  if (!now.step.at_last()) return;
  int* const cells = w.anywhere(ring.cells);
  const unsigned size = ring.slots * ring.width, *const places = ring.places;
  const long long* const amounts = ring.amounts;
  gather(w, c, r, held, counts, now, [=, &ring](unsigned first, unsigned end, int age) {
    const unsigned origin = origin_of(ring, slot, age);
    for (unsigned at = first; at < end; ++at) {
      int* const cell = cells + wrapped(origin + places[at], size);
      if (!amounts || amounts[at] & 1) ++*cell;
      else *reinterpret_cast<long long*>(cell) += amounts[at];
    }
  });
}

// Adds a step's arrivals to the targets, where `allowed` lets it, and clears them. Equal weights
// are added one by one, so they round as they would if each synapse added its own.
template <class T, class Allowed>
void take(Tile tile, const Sum& sum, int* row, double factor, T* targets, Allowed allowed) {
  if (sum.kind == kCounted) {
    int* const cells = row + sum.first_cell;
    const T weight = T(sum.weight * factor);
    for (int begin = tile.begin; begin < tile.end; begin += 64) {
      const int end = min(begin + 64, tile.end);
      int most = 0;
      for (int own = begin; own < end; ++own) most = max(most, cells[own]);
      for (int count = 0; count < most; ++count) {
#pragma omp simd
        for (int own = begin; own < end; ++own) {
          const T value = targets[own], raised = value + weight;
          targets[own] = (count < cells[own]) & allowed(own) ? raised : value;
        }
      }
      if (most) std::fill(cells + begin, cells + end, 0);
    }
  } else if (sum.kind == kWeighted) {
    long long* const cells = reinterpret_cast<long long*>(row + sum.first_cell);
    const double* const units = sum.units;
    each(tile, [=](int own, int place) {
      // Before AVX-512, only halves are converted in vectors. The sum is even.
      const double amount = int(cells[own] >> 32) * 0x1p32 + int(unsigned(cells[own]) >> 1) * 2.0;
      const T value = targets[own], raised = value + T(amount * units[place] * factor);
      targets[own] = allowed(own) ? raised : value;
      cells[own] = 0;
    });
  }
}

// A thread takes its synapses in order, so it needs neither of the GPU's means to fix the result.
template <class T> struct Adder {
  T* targets;

  void add(int own, T term) const { targets[own] += term; }
  void finish(const Worker&) const {}
};

struct Order {
  template <class Run> void enter(unsigned edge, int, Run run) const { run(edge); }
  template <class Claims, class Run> void finish(const Worker&, Claims, Run) const {}
};

}  // namespace engine
