// How spikes reach their synapses on a CPU: older spikes first, then by source and by synapse.
// A box is ready once its first word is the window's lap << 32 | count.
#pragma once

namespace engine {

inline void hold(const Worker&, Tile tile, const Channel& c, const Window& now, int first_word,
                 const unsigned* flags) {
  for (int at = tile.begin / 32; 32 * at < tile.end; ++at) {
    const Entry word = now.step.at * c.words + first_word + at;
    if (flags[at]) now.list(c)[now.count()++] = word << 32 | flags[at];
  }
}

inline Entry lap_of(const Channel& c, unsigned window) { return (window >> c.slot_bits) % 4; }

inline void post(const Worker& w, const Channel& c, const Window& now) {
  if (!now.step.at_last()) return;
  now.count(2) = 0;
  if (!c.posts) return;
  Entry* const box = now.slot(c, 0) + w.index * c.room;
  std::copy_n(now.list(c), now.count(), box + c.header);
  poke(box, lap_of(c, now.number) << 32 | now.count());
}

struct Reading {
  const Feed *first, *end;

  Reading(const Worker& w, const Route& r)
      : first(r.feeds + r.first_feeds[w.index]), end(r.feeds + r.first_feeds[w.index + 1]) {}
};

// Calls follow(first, end, age) for the edges of each spike.
template <class Follow>
void gather(const Channel& c, const Route& r, const Window& now, Reading reading, Follow follow) {
  for (int which = 0; which < r.age_count; ++which) {
    const int age = r.ages[which];
    for (const Feed* feed = reading.first; feed < reading.end; ++feed) {
      const Entry* entries = now.list(c);
      int count = now.count();
      if (!r.local) {
        entries = now.slot(c, age) + feed->offset;
        const Entry* const box = entries - c.header;
        await([&] { return peek(box) >> 32 == lap_of(c, now.number - age); });
        count = int(*box);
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
void deliver(const Worker& w, const Channel& c, const Route& r, const Window& now, Reading reading,
             long long steps, Visit visit, Finish) {
  if (steps < r.batched_steps) {
    for (int batch = r.first_batches[steps]; batch < r.first_batches[steps + 1]; ++batch) {
      const unsigned* const cut = r.cuts + r.batch_cuts + batch * w.count + w.index;
      for (unsigned at = cut[0]; at < cut[1]; ++at) visit(at, kBatched);
    }
  }
  gather(c, r, now, reading, [&](unsigned first, unsigned end, int age) {
    if (r.age_count > 1) {
      first = first_with(r.delays, first, end, age);
      end = first_with(r.delays, first, end, age + 1);
    }
    for (unsigned at = first; at < end; ++at) visit(at, age);
  });
}

// Adds each edge of the window's spikes to the ring's cell for its target and step of arrival.
// It and `take` are not inlined, so that a model with many pathways compiles them once.
__attribute__((noinline)) inline void accumulate(const Worker& w, const Channel& c, const Route& r,
                                                 const Window& now, Reading reading,
                                                 const Ring& ring, const Wheel& slot) {
  if (!now.step.at_last()) return;
  int* const cells = w.anywhere(ring.cells);
  const unsigned size = ring.slots * ring.width, *const places = ring.places;
  const long long* const amounts = ring.amounts;
  gather(c, r, now, reading, [=, &ring](unsigned first, unsigned end, int age) {
    const unsigned origin = origin_of(ring, slot, age);
    for (unsigned at = first; at < end; ++at) {
      int* const cell = cells + wrapped(origin + places[at], size);
      if (!amounts || amounts[at] & 1) ++*cell;
      else *reinterpret_cast<long long*>(cell) += amounts[at];
    }
  });
}

struct Arrivals {
  int* cells;

  Arrivals(Tile, const Sum& sum, int* row) : cells(row + sum.first_cell) {}
};

// Adds a step's arrivals to the targets, where `allowed` lets it, and clears them. Equal weights
// are added one by one, so they round as they would if each synapse added its own.
template <class T, class Allowed>
__attribute__((noinline)) void take(Tile tile, const Sum& sum, Arrivals due, double factor,
                                    T* targets, Allowed allowed) {
  if (sum.kind == kCounted) {
    int* const cells = due.cells;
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
    long long* const cells = reinterpret_cast<long long*>(due.cells);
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
