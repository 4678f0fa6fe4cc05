// How spikes reach their synapses on a GPU, in ways whose result does not depend on timing.
//
// A posted entry is tag << 51 | entries that follow, up to 63 << 45 | word << 32 | spikes. The tag
// names the lap of the ring of boxes, so a reader waits for that tag and nobody needs a fence.
#pragma once

namespace engine {

constexpr int kWordBits = 13, kLeftShift = 45, kTagShift = 51;
constexpr int kMostEntries = 4096;  // of a box; channels.py keeps to it

inline unsigned lap_of(const Channel& c, long long window) {
  return unsigned(window >> __ffs(c.slots) - 1);
}

inline unsigned tag_of(const Channel& c, long long window) { return lap_of(c, window) % 8191 + 1; }

inline void hold(Tile tile, const Channel& c, Entry* held, int* counts, const Window& now,
                 int first_word, const unsigned* flags) {
  if (tile.own % 32 || !flags[tile.own / 32]) return;
  const Entry word = now.step.at * c.words + first_word + tile.own / 32;
  list_of(c, held, now)[atomicAdd(counts + now.number % 4, 1)] = word << 32 | flags[tile.own / 32];
}

inline void post(const Worker& w, const Channel& c, Entry* held, int* counts, const Window& now) {
  if (!now.step.at_last()) return;
  __syncthreads();
  const int count = counts[now.number % 4], written = max(count, int(c.page));
  const int thread = kBlock - 1 - threadIdx.x;
  if (thread == 0) counts[(now.number + 2) % 4] = 0;
  if (!c.posts || thread >= written) return;
  Entry* const box = box_of(w, c, now.number, w.index);
  const Entry tag = Entry(tag_of(c, now.number)) << kTagShift;
#pragma unroll 1
  for (int at = thread; at < written; at += kBlock) {
    const Entry left = min(count - 1 - at, 63);
    poke(box + c.header + at,
         at < count ? tag | left << kLeftShift | list_of(c, held, now)[at] : tag);
  }
  if (thread) return;
  box[0] = count;
  // Each lap clears one more entry, so that none outlives the return of its tag.
  const int stale = lap_of(c, now.number) % kMostEntries;
  if (stale >= written && stale < c.capacity) poke(box + c.header + stale, Entry(0));
}

// One thread's way through the boxes of a route, `readers` threads to a box.
struct Reader {
  const Worker& w;
  const Channel& c;
  const Route& r;
  const Entry* own_list;
  long long window;
  int first_feed, per_age, items, item = threadIdx.x, at = -1;
  unsigned bits = 0;
  Spikes spikes;

  Reader(const Worker& w, const Channel& c, const Route& r, Entry* held, const int* counts,
         const Window& now)
      : w(w), c(c), r(r), own_list(list_of(c, held, now)), window(now.number) {
    first_feed = __ldg(r.first_feeds + w.index);
    per_age = (__ldg(r.first_feeds + w.index + 1) - first_feed) * r.readers;
    items = !r.local ? per_age * r.age_count : per_age ? counts[now.number % 4] : 0;
  }

  // Until it has spikes, or there are no more.
  bool find() {
    while (!bits && item < items) {
      Entry entry;
      int feed = 0, age = 0;
      if (r.local) {
        entry = own_list[item], item += kBlock;
      } else {
        const int which = r.age_count == 1 ? 0 : item / per_age, within = item - which * per_age;
        feed = within >> __ffs(r.readers) - 1, age = __ldg(r.ages + which);
        if (age > window) {
          item += kBlock;
          continue;
        }
        if (at < 0) at = within & r.readers - 1;
        const int sender = __ldg(&r.feeds[first_feed + feed].sender);
        const Entry* const from = box_of(w, c, window - age, sender) + c.header + at;
        const unsigned tag = tag_of(c, window - age);
        do entry = peek(from);
        while (entry >> kTagShift != tag);
        if (int(entry >> kLeftShift & 63) >= r.readers) at += r.readers;
        else at = -1, item += kBlock;
      }
      if ((bits = unsigned(entry))) {
        const Feed from{0, __ldg(&r.feeds[first_feed + feed].first_cut)};
        spikes = spikes_of(c, r, from, entry >> 32 & (1 << kWordBits) - 1, age);
      }
    }
    return bits;
  }
};

// Calls follow(first, end, lane, lanes, age) for the edges of each spike, or of one batch's cut.
// It begins and ends with a barrier of the block, and returns whether there was a spike.
template <class Follow> bool gather(Worker& w, Reader reader, int batch_cut, Follow follow) {
  const Route& r = reader.r;
  Common& shared = common();
  if (batch_cut >= 0) {
    reader.items = 0, reader.bits = threadIdx.x == 0, reader.spikes = {batch_cut, kBatched};
  }
  for (bool any = false;; any = true) {
    bool lists = false;
    while (reader.find()) {
      unsigned at = atomicAdd(&shared.listed, unsigned(__popc(reader.bits))) - w.listed;
      for (; reader.bits && at < kListed; reader.bits &= reader.bits - 1)
        shared.list[at++] = {reader.spikes.cut + (__ffs(reader.bits) - 1) * r.stride,
                             reader.spikes.age};
      lists = true;
      if (reader.bits) break;
    }
    if (!__syncthreads_or(lists)) return any;
    const int count = min(shared.listed - w.listed, unsigned(kListed));
    w.listed = shared.listed;
    // Few spikes share out all threads, so that they travel side by side.
    const int shift = max(__clz(count - 1) - __clz(kBlock - 1), __ffs(r.lanes) - 1);
#pragma unroll 1
    for (int at = threadIdx.x >> shift; at < count; at += kBlock >> shift) {
      const int2 spike = shared.list[at];
      const unsigned first = __ldg(r.cuts + spike.x), end = __ldg(r.cuts + spike.x + 1);
      follow(first, end, threadIdx.x & (1 << shift) - 1, 1 << shift, spike.y);
    }
    if (!__syncthreads_or(reader.bits)) return true;
  }
}

// Calls visit(edge, age) for each synapse that is due, and `finish` after each batch of them, in
// which no synapse comes twice.
template <class Visit, class Finish>
void deliver(Worker& w, const Channel& c, const Route& r, Entry* held, const int* counts,
             const Window& now, Visit visit, Finish finish) {
  const bool batched = now.number < r.batched_steps;
  const int last = batched ? r.first_batches[now.number + 1] : 0;
  for (int batch = batched ? r.first_batches[now.number] : 0; batch <= last; ++batch) {
    const int cut = batch < last ? r.batch_cuts + batch * w.count + w.index : -1;
    const auto follow = [&](unsigned first, unsigned end, int lane, int lanes, int age) {
      if (r.age_count > 1) first = first_with(r.delays, first, end, age);
#pragma unroll 1
      for (unsigned at = first + lane; at < end; at += lanes) {
        if (r.age_count > 1 && __ldg(r.delays + at) != age) break;
        visit(at, age);
      }
    };
    if (gather(w, Reader(w, c, r, held, counts, now), cut, follow)) finish();
  }
}

// Adds each edge of the window's spikes to the ring's cell for its target and step of arrival.
inline void accumulate(Worker& w, const Channel& c, const Route& r, Entry* held, const int* counts,
                       const Window& now, const Ring& ring, const Wheel& slot) {
  if (!now.step.at_last()) return;
  constexpr int kLoads = 4;  // a thread has that many edges in flight
  const unsigned size = ring.slots * ring.width;
  const auto into = [&](int* cells, unsigned at, unsigned end, int lanes, unsigned origin) {
#pragma unroll 1
    for (; at < end; at += kLoads * lanes) {
      unsigned places[kLoads];
      long long amounts[kLoads];
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        if (at + load * lanes >= end) continue;
        places[load] = __ldg(ring.places + (at + load * lanes));
        amounts[load] = ring.amounts ? __ldg(ring.amounts + (at + load * lanes)) : 1;
      }
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        if (at + load * lanes >= end) continue;
        int* const cell = cells + wrapped(origin + places[load], size);
        if (amounts[load] & 1) atomicAdd(cell, 1);
        else atomicAdd(reinterpret_cast<Entry*>(cell), Entry(amounts[load]));
      }
    }
  };
  const auto follow = [&](unsigned first, unsigned end, int lane, int lanes, int age) {
    const unsigned origin = origin_of(ring, slot, age);
    if (ring.cells.shared < 0) into(w.mine<false>(ring.cells), first + lane, end, lanes, origin);
    else into(w.mine<true>(ring.cells), first + lane, end, lanes, origin);
  };
  gather(w, Reader(w, c, r, held, counts, now), -1, follow);
}

// Adds a step's arrivals to the targets, where `allowed` lets it, and clears them. Equal weights
// are added one by one, so they round as they would if each synapse added its own.
template <class T, class Allowed>
void take(Tile tile, const Sum& sum, int* row, double factor, T* targets, Allowed allowed) {
  if (!tile.exists) return;
  if (sum.kind == kCounted) {
    int& cell = row[sum.first_cell + tile.own];
    int count = cell;
    if (!count) return;
    cell = 0;
    if (!allowed(tile.own)) return;
    const T weight = T(sum.weight * factor);
    T value = targets[tile.own];
    do value += weight;
    while (--count);
    targets[tile.own] = value;
  } else if (sum.kind == kWeighted) {
    long long& cell = reinterpret_cast<long long*>(row + sum.first_cell)[tile.own];
    const long long amount = cell;
    if (!amount) return;
    cell = 0;
    if (allowed(tile.own)) targets[tile.own] += T(amount * __ldg(sum.units + tile.place) * factor);
  }
}

// Sums whatever the synapses add to their targets. Float atomics would round by their order, so
// the terms are turned into integers, on the scale of each target's largest.
template <class T> struct Adder {
  T* targets;
  int* exponents;
  long long* sums;
  Term* stash;
  int* stashed;
  int bits;  // of an integer term
  Term kept{0, -1};

  void add(int own, T term) {
    if constexpr (kWhole<T> && sizeof(T) == 8) {
      atomicAdd(reinterpret_cast<Entry*>(targets + own), Entry(term));
    } else if (kWhole<T> || term - term != 0) {  // in any order, these give the same
      atomicAdd(targets + own, term);
    } else if (term != 0) {
      atomicMax(exponents + own, int(same_bits<Entry>(double(term)) >> 52 & 2047) + 1);
      if (kept.own < 0) kept = {double(term), own};
      else stash[atomicAdd(stashed, 1)] = {double(term), own};
    }
  }

  // After a barrier of the block, and ends with one.
  void finish(const Worker& w) {
    if constexpr (!kWhole<T>) {
      const int count = *stashed;
      const auto all = [&](auto f) {
        if (kept.own >= 0) f(kept);
        w.spread(0, count, [&](int at) { f(stash[at]); });
      };
      all([&](Term term) {
        const long long whole = llrint(ldexp(term.value, bits + 1023 - exponents[term.own]));
        atomicAdd(reinterpret_cast<Entry*>(sums + term.own), Entry(whole));
      });
      __syncthreads();
      all([&](Term term) {
        const int exponent = atomicExch(exponents + term.own, 0);
        if (!exponent) return;
        targets[term.own] += T(ldexp(double(sums[term.own]), exponent - 1023 - bits));
        sums[term.own] = 0;
      });
      if (threadIdx.x == 0) *stashed = 0;
      kept.own = -1;
      __syncthreads();
    }
  }
};

// For code whose result depends on the order of the synapses. In each round, a synapse runs if it
// is the first in line for all that it claims: older spikes first, then by source and synapse.
struct Order {
  Entry *keys, *claims;

  template <class Run> void enter(unsigned edge, int age, Run) const {
    keys[atomicAdd(&common().stashed, 1u)] = Entry(age + 1) << 32 | ~edge;
  }

  // After a barrier of the block, and ends with one.
  template <class Claims, class Run> void finish(const Worker& w, Claims claims_of, Run run) const {
    const int count = common().stashed;
    const auto waiting = [&](auto f) {
      w.spread(0, count, [&](int at) {
        if (keys[at]) f(keys[at], ~unsigned(keys[at]));
      });
    };
    for (bool waits = true; waits;) {
      waiting([&](Entry key, unsigned edge) {
        claims_of(edge, [&](int at) { atomicMax(claims + at, key); });
      });
      __syncthreads();
      if (threadIdx.x == 0) common().stashed = 0;
      waits = false;
      waiting([&](Entry& key, unsigned edge) {
        bool first = true;
        claims_of(edge, [&](int at) { first &= peek(claims + at) == key; });
        waits |= !first;
        if (!first) return;
        claims_of(edge, [&](int at) { poke(claims + at, Entry(0)); });
        run(edge), key = 0;
      });
      waits = __syncthreads_or(waits);
    }
  }
};

}  // namespace engine
