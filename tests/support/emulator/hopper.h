// Stands in for ternary/hopper.cuh, by the layouts of the PTX manual. Copies and products happen
// at once, so this cannot show a missing wait for a product.
#pragma once
#include "mma.h"
#define SPIKEFUSE_HOPPER
#define __grid_constant__

namespace hopper {

struct TensorMap {  // as in tensors.py
  char* address;
  int64_t itemsize, rows, columns, box_rows, box_columns, unused[10];
};

static thread_local char* base;
static unsigned shared_address(const void* at) { return static_cast<const char*>(at) - base; }
static char& swizzled(unsigned address) { return base[address ^ (address >> 3 & 0x70)]; }

// As if the memory began at the worst address.
template <class T> T& aligned_in(void* shared) {
  base = static_cast<char*>(shared) + alignof(T) - 16;
  return *reinterpret_cast<T*>(base);
}

struct Barrier {
  int bytes : 24, parity : 8;
  short arrivals, missing;

  void start(unsigned count) { bytes = parity = 0, arrivals = missing = count; }
  void arrive_if(bool condition) { missing -= condition, count(0); }
  void arrive_and_expect(unsigned more) { --missing, count(more); }
  void count(int more) {
    if (!(bytes += more) && !missing) parity ^= 1, missing = arrivals;
  }
  void wait(unsigned ended) {
    while (parity == ended) emulator::stop(emulator::kPolling);
  }
};

// Visits each byte of a box, with its place in the matrix or else null.
template <class Visit>
void for_each_byte(const void* box, const TensorMap& map, int64_t row, int64_t column,
                   Visit visit) {
  const int64_t line = map.box_columns * map.itemsize, stride = map.columns * map.itemsize;
  if (shared_address(box) % (line == 128 ? 1024 : 128)) emulator::trap("misaligned box");
  for (int64_t at = 0; at < map.box_rows * line; ++at) {
    const int64_t r = row + at / line, byte = column * map.itemsize + at % line;
    const unsigned address = shared_address(box) + at;
    visit(line == 128 ? swizzled(address) : base[address],
          r < map.rows && byte < stride ? map.address + r * stride + byte : nullptr);
  }
}

static void copy_box(void* to, const TensorMap& map, unsigned row, unsigned column, Barrier& done) {
  for_each_byte(to, map, row, column, [](char& own, char* far) { own = far ? *far : 0; });
  done.count(-map.box_rows * map.box_columns * map.itemsize);
}

static void store_box(const void* from, const TensorMap& map, unsigned row, unsigned column) {
  for_each_byte(from, map, row, column, [](char& own, char* far) { far && (*far = own); });
}

// The counts begin at -1, since a launch fills all thread-local memory with ones.
static void sync_warpgroup(unsigned warpgroup) {
  static thread_local unsigned arrivals[8];
  const unsigned round = arrivals[warpgroup]++ + 1 >> 7;
  while (arrivals[warpgroup] + 1 >> 7 == round) emulator::stop(emulator::kPolling);
}

static void prefetch(const void* from, unsigned bytes) {
  if ((uintptr_t(from) | bytes) % 16) emulator::trap("misaligned prefetch");
}

static unsigned permuted(unsigned low, unsigned high, unsigned nibbles) {
  if (nibbles & 0x8888) emulator::trap("a nibble asks for a sign");
  return __byte_perm(low, high, nibbles);
}

template <class T> unsigned rounded_pair(float low, float high) {
  return T(low).bits | unsigned(T(high).bits) << 16;
}

template <class T, int kSums>
void start_product(float (&sums)[kSums], unsigned (&a)[4], unsigned b, int adds) {
  const unsigned g = threadIdx.x % emulator::kLanes / 4, t = threadIdx.x % 4;
  if (!adds) memset(sums, 0, sizeof sums);
  for (int octet = 0; octet < kSums / 4; ++octet) {
    const auto pair = [&](unsigned k) {
      return reinterpret_cast<unsigned&>(swizzled(16 * b + 128 * (8 * octet + g) + 2 * k));
    };
    mma_16<T>(reinterpret_cast<float (&)[4]>(sums[4 * octet]), a, pair(2 * t), pair(2 * t + 8));
  }
}

template <int> void shrink_registers() {}
template <int> void grow_registers() {}
template <class T> void keep(T&) {}
template <class T> void publish(T&) {}
static void publish_shared() {}
static void commit_products() {}
static void await_stores() {}
template <class T> void await_products(T&) { __syncwarp(); }

}  // namespace hopper
