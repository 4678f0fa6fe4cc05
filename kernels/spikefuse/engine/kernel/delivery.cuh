// How spikes reach their synapses on a GPU, in ways whose result does not depend on timing.
//
// A posted entry is tag << 51 | entries that follow, up to 63 << 45 | word << 32 | spikes. The tag
// names the lap of the ring of boxes, so a reader waits for that tag and nobody needs a fence.
#pragma once

namespace engine {

constexpr int kWordBits = 13, kLeftShift = 45, kTagShift = 51;
constexpr int kMostEntries = 4096;  // of a box; channels.py keeps to it

inline unsigned tag_of(const Channel& c, unsigned window) { return window >> c.slot_bits & 8191; }

inline void hold(const Worker& w, Tile tile, const Channel& c, const Window& now, int first_word,
                 const unsigned* flags) {
  if (tile.own % 32) return;
  const unsigned fired = flags[tile.own >> 5], word = first_word + (tile.own >> 5);
  if (c.direct) {
    const Entry entry = Entry(tag_of(c, now.number)) << kTagShift | Entry(word) << 32 | fired;
    if (c.posts) poke(now.slot(c, 0) + (w.index * c.room + word), entry);
    if (c.keeps) now.list(c)[word] = entry;
  } else if (fired) {
    now.list(c)[atomicAdd(&now.count(), 1)] = Entry(now.step.at * c.words + word) << 32 | fired;
  }
}

inline void post(const Worker& w, const Channel& c, const Window& now) {
  if (c.direct ? !c.keeps : !now.step.at_last()) return;
  __syncthreads();
  if (c.direct) return;
  const int count = now.count(), written = max(count, int(c.page)), thread = threadIdx.x;
  if (thread >= written) return;
  Entry* const box = now.slot(c, 0) + w.index * c.room;
  const Entry tag = Entry(tag_of(c, now.number)) << kTagShift;
#pragma unroll 1
  for (int at = thread; c.posts && at < written; at += kBlock) {
    const Entry left = min(count - 1 - at, 63);
    poke(box + (c.header + at), at < count ? tag | left << kLeftShift | now.list(c)[at] : tag);
  }
  if (thread) return;
  now.count(2) = 0, box[0] = count;
  // Each lap clears one more entry, so that none outlives the return of its tag.
  const int stale = (now.number >> c.slot_bits) % kMostEntries;
  if (stale >= written && stale < c.capacity) poke(box + (c.header + stale), Entry(0));
}

// What a thread reads of a route. The first, which is most often all, is kept in registers.
struct Reading {
  Feed feed{};
  int age = 0, items;

  // The last threads read first, since the first ones are the likelier to have neurons.
  static int first_item() { return kBlock - 1 - threadIdx.x; }

  Reading(const Worker& w, const Route& r, int item = first_item()) {
    const int first = __ldg(r.first_feeds + w.index),
              per_age = __ldg(r.first_feeds + w.index + 1) - first;
    items = per_age * r.age_count;
    if (r.local) item = 0;
    if (item >= items) return;
    const int which = r.age_count == 1 ? 0 : item / per_age;
    const Feed* const own = r.feeds + (first + item - which * per_age);
    feed = {__ldg(&own->offset), __ldg(&own->first_cut)}, age = __ldg(r.ages + which);
  }
};

struct Reader {
  const Worker& w;
  const Channel& c;
  const Route& r;
  const Window& now;
  Reading reading;
  int item = Reading::first_item(), further = 0;
  unsigned bits = 0;
  Spikes spikes;

  Reader(const Worker& w, const Channel& c, const Route& r, const Window& now, Reading first)
      : w(w), c(c), r(r), now(now), reading(first) {
    if (r.local && first.items) reading.items = c.direct ? int(c.words) : now.count();
  }

  // Until it has spikes, or there are no more.
  bool find() {
    while (!bits && item < reading.items) {
      Entry entry;
      if (r.local) {
        entry = now.list(c)[item];
      } else {
        const Entry* const from = now.slot(c, reading.age) + (reading.feed.offset + further);
        const unsigned tag = tag_of(c, now.number - reading.age);
        // A cleared entry has the tag 0 too, but beyond the first page none is empty.
        do entry = peek(from);
        while (unsigned(entry >> kTagShift) != tag || (further && !unsigned(entry)));
      }
      if ((bits = unsigned(entry)))
        spikes = spikes_of(c, r, reading.feed, entry >> 32 & (1 << kWordBits) - 1, reading.age);
      if (!c.direct && !r.local && int(entry >> kLeftShift & 63) >= r.readers) further += r.readers;
      else if (further = 0; r.once) reading.items = 0;
      else if ((item += kBlock) < reading.items && !r.local) reading = Reading(w, r, item);
    }
    return bits;
  }
};

// Calls follow(first, end, lane, lanes, age) for the edges of each spike, or of one batch's cut.
// It begins and ends with a barrier of the block, and returns whether there was a spike.
template <class Follow> bool gather(Worker& w, Reader reader, int batch_cut, Follow follow) {
  const Route& r = reader.r;
  Common& shared = common();
  if (batch_cut >= 0)
    reader.reading.items = 0, reader.bits = threadIdx.x == 0, reader.spikes = {batch_cut, kBatched};
  for (bool any = false;; any = true) {
    bool lists = false;
    while (reader.find()) {
      lists = true;
      const unsigned at = atomicAdd(&shared.listed, 1u) - w.listed;
      if (at >= kListed) break;
      shared.list[at] = {reader.spikes.cut + (__ffs(reader.bits) - 1) * r.stride,
                         reader.spikes.age};
      reader.bits &= reader.bits - 1;
    }
    if (!__syncthreads_or(lists)) return any;
    const int count = min(shared.listed - w.listed, unsigned(kListed));
    w.listed = shared.listed;
    // Few spikes share out all threads, so that they travel side by side.
    const int shift = max(__clz(count - 1) - __clz(kBlock - 1), int(r.lane_bits));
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
void deliver(Worker& w, const Channel& c, const Route& r, const Window& now, Reading reading,
             long long steps, Visit visit, Finish finish) {
  const bool batched = steps < r.batched_steps;
  const int last = batched ? r.first_batches[steps + 1] : 0;
  for (int batch = batched ? r.first_batches[steps] : 0; batch <= last; ++batch) {
    const int cut = batch < last ? r.batch_cuts + batch * w.count + w.index : -1;
    const auto follow = [&](unsigned first, unsigned end, int lane, int lanes, int age) {
      if (r.age_count > 1) first = first_with(r.delays, first, end, age);
#pragma unroll 1
      for (unsigned at = first + lane; at < end; at += lanes) {
        if (r.age_count > 1 && __ldg(r.delays + at) != age) break;
        visit(at, age);
      }
    };
    if (gather(w, Reader(w, c, r, now, reading), cut, follow)) finish();
  }
}

// While a spike is on its way, its neuron's thread fetches what the other workers will ask for.
inline void prefetch_edges(const Route& r, const Ring& ring, int source) {
  const unsigned from = __ldg(ring.firsts + source), to = __ldg(ring.firsts + source + 1);
  prefetch(r.cuts + source * r.stride, r.cuts + (source + 1) * r.stride);
  prefetch(ring.places + from, ring.places + to);
  if (ring.amounts) prefetch(ring.amounts + from, ring.amounts + to);
}

// Adds each edge of the window's spikes to the ring's cell for its target and step of arrival.
inline void accumulate(Worker& w, const Channel& c, const Route& r, const Window& now,
                       Reading reading, const Ring& ring, const Wheel& slot) {
  if (!now.step.at_last()) return;
  const unsigned size = ring.slots * ring.width;
  // The next edge is on its way while this one is added.
  const auto into = [&](int* cells, unsigned at, unsigned end, int lanes, unsigned origin) {
    unsigned place = __ldg(ring.places + at);
    long long amount = ring.amounts ? __ldg(ring.amounts + at) : 1;
#pragma unroll 1
    do {
      int* const cell = cells + wrapped(origin + place, size);
      const long long added = amount;
      if ((at += lanes) < end) {
        place = __ldg(ring.places + at);
        if (ring.amounts) amount = __ldg(ring.amounts + at);
      }
      if (added & 1) atomicAdd(cell, 1);
      else atomicAdd(reinterpret_cast<Entry*>(cell), Entry(added));
    } while (at < end);
  };
  const auto follow = [&](unsigned first, unsigned end, int lane, int lanes, int age) {
    if (first + lane >= end) return;
    const unsigned origin = origin_of(ring, slot, age);
    if (ring.cells.shared < 0) into(w.mine<false>(ring.cells), first + lane, end, lanes, origin);
    else into(w.mine<true>(ring.cells), first + lane, end, lanes, origin);
  };
  gather(w, Reader(w, c, r, now, reading), -1, follow);
}

// A neuron's arrivals of this step.
struct Arrivals {
  int* cell;
  long long amount = 0;

  Arrivals(Tile tile, const Sum& sum, int* row)
      : cell(row + sum.first_cell + (sum.kind == kCounted ? tile.own : 2 * tile.own)) {
    tile.prefetch_next(cell, sum.kind == kCounted ? 1 : 2);
    if (tile.exists && sum.kind == kCounted) amount = *cell;
    if (tile.exists && sum.kind == kWeighted) amount = *reinterpret_cast<long long*>(cell);
  }
};

// Adds them to the target, where `allowed` lets it, and clears them. Equal weights are added one by
// one, so they round as they would if each synapse added its own.
template <class T, class Targets, class Allowed>
void take(Tile tile, const Sum& sum, Arrivals due, double factor, Targets targets,
          Allowed allowed) {
  if (!due.amount) return;
  T value = targets[tile.own];
  if (sum.kind == kCounted) {
    *due.cell = 0;
    const T weight = T(sum.weight * factor);
#pragma unroll 1
    for (int count = int(due.amount); count; --count) value += weight;
  } else {
    *reinterpret_cast<long long*>(due.cell) = 0;
    value += T(due.amount * __ldg(sum.units + tile.place) * factor);
  }
  if (allowed(tile.own)) targets[tile.own] = value;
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
