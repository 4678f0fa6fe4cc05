// Ternary weights times many 16-bit vectors on sm_90a, with sums and scales in float32.
// Rows must be a multiple of 8, columns of 64, and a span of 128 columns must lie within one group.
// A block stays on its multiprocessor, and takes one tile of kRows rows and WIDTH vectors after
// another. One thread has the copy engine fill a ring of spans in shared memory. Each of CONSUMERS
// warpgroups decodes its rows into registers, from where wgmma takes them, so no dense weight is
// ever stored. While one warpgroup scales the sums of a span, another uses the tensor cores.
#ifndef WIDTH
#define WIDTH 128
#define CONSUMERS 2
#define STAGES 5
#endif

#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || defined(SPIKEFUSE_HOPPER)
#include "../tensors/early.cuh"
#include "hopper.cuh"
#include "operands.cuh"

using namespace hopper;

constexpr unsigned kRows = 64 * CONSUMERS, kSteps = kSpan / 16;
constexpr bool kTurns = CONSUMERS > 1;  // they then use the tensor cores in a fixed order

struct alignas(1024) Stage {  // the swizzle repeats after that many bytes
  SCALAR x[2][WIDTH][kSpan / 2];
  Quad<unsigned> words[kRows][2];
};

struct Ring {  // its size is in plans.py
  Stage stages[STAGES];
  unsigned y[CONSUMERS][WIDTH][32];  // pairs of rows, swizzled
  Barrier full[STAGES], empty[STAGES], turns[CONSUMERS];
};

// Parameters begin 16 bytes past a multiple of 64, and maps must be aligned in memory. With this
// before them, the launch's buffer of arguments has no gap that only the compiler knows.
struct Padding {
  Long unused[6];
};

struct Maps {
  TensorMap x, words, y;
};

// In the ring: a stage, and the parity of the times that it has been used.
struct Place {
  unsigned stage = 0, parity = 0;

  __device__ __forceinline__ void advance() {
    if (++stage == STAGES) stage = 0, parity ^= 1;
  }
};

// Calls `visit` with the first row and the first vector of each of this block's tiles.
template <class Visit>
__device__ __forceinline__ void for_each_tile(const Product& p, Visit visit) {
  const unsigned row_tiles = (unsigned(p.rows) + kRows - 1) / kRows;
  const unsigned tiles = row_tiles * ((unsigned(p.vectors) + WIDTH - 1) / WIDTH);
  for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x)
    visit(tile % row_tiles * kRows, tile / row_tiles * WIDTH);
}

__device__ __forceinline__ void produce(const Product& p, const Maps& maps, Ring& ring) {
  const unsigned columns = p.columns, size = p.group_size, groups = (columns + size - 1) / size;
  Place place;
  for_each_tile(p, [&](unsigned first_row, unsigned first_vector) {
    const unsigned bytes = min(kRows, unsigned(p.rows) - first_row) * min(groups, 128u) * 4 & ~15u;
    if (bytes) prefetch(p.scales + Long(first_row) * groups, bytes);
    for (unsigned column = 0; column < columns; column += kSpan, place.advance()) {
      Stage& stage = ring.stages[place.stage];
      Barrier& full = ring.full[place.stage];
      ring.empty[place.stage].wait(place.parity ^ 1);
      full.arrive_and_expect(sizeof(Stage));
      copy_box(stage.words, maps.words, first_row, column / 16, full);
      copy_box(stage.x[0], maps.x, first_vector, column, full);
      copy_box(stage.x[1], maps.x, first_vector, column + kSpan / 2, full);
    }
  });
  // The consumers read one span ahead, and drop what they find after the last.
  ring.empty[place.stage].wait(place.parity ^ 1);
  ring.full[place.stage].arrive_if(true);
}

// A thread's share of two rows in one span: columns 2t, 2t + 1, 2t + 8 and 2t + 9 of each word.
// The vectors arrive in their own order, so the cheaper `weight_pair` does not serve here.
struct Codes {
  unsigned nibbles[2][kSteps / 2];

  __device__ __forceinline__ void load(Ring& ring, Place place, unsigned row) {
    const unsigned t = threadIdx.x % 4;
    ring.full[place.stage].wait(place.parity);
    UNROLLED for (int r = 0; r < 2; ++r)
      UNROLLED for (int i = 0; i < kSteps / 2; ++i) {
        const Quad<unsigned> words = ring.stages[place.stage].words[row + r][i / 2];
        const unsigned choice = 0x6420 + t / 2 * 0x1111;
        const unsigned bytes = permuted(words.at[i % 2 * 2], words.at[i % 2 * 2 + 1], choice);
        const unsigned pairs = bytes >> t % 2 * 4 & 0x0F0F0F0F;
        nibbles[r][i] = (pairs | pairs << 2) & 0x33333333;
      }
  }

  // Twice the weights, by the top bytes of 0, 2, -2 and 0, which both 16-bit types share.
  __device__ __forceinline__ void decode(unsigned (&a)[kSteps][4]) const {
    const unsigned table = 0x00C04000 + threadIdx.y;  // a constant would be loaded for each use
    UNROLLED for (int step = 0; step < kSteps; ++step)
      UNROLLED for (int r = 0; r < 2; ++r) {
        const unsigned tops = permuted(table, 0, nibbles[r][step / 2] >> step % 2 * 16);
        a[step][r] = permuted(tops, 0, 0x1404), a[step][r + 2] = permuted(tops, 0, 0x3424);
      }
  }
};

// A thread takes two neighbouring rows for wgmma's rows g and g + 8, and stores them together.
// All blocks end a tile at once, so threads that wrote to y themselves would wait for memory.
__device__ __forceinline__ void store(const Maps& maps, Ring& ring, const float (&twice)[WIDTH / 2],
                                      unsigned consumer, unsigned row, unsigned vector) {
  const unsigned thread = threadIdx.x % 128;
  if (thread == 0) await_stores();
  sync_warpgroup(consumer);
  UNROLLED for (int octet = 0; octet < WIDTH / 8; ++octet)
    UNROLLED for (int i = 0; i < 2; ++i) {
      const float* sums = twice + 4 * octet + i;
      const unsigned line = thread % 4 * 2 + i;
      ring.y[consumer][8 * octet + line][thread / 4 ^ 4 * line] =
          rounded_pair<SCALAR>(sums[0] / 2, sums[2] / 2);
    }
  publish_shared();
  sync_warpgroup(consumer);
  if (thread == 0) store_box(ring.y[consumer], maps.y, vector, row);
}

__device__ __forceinline__ void consume(const Product& p, const Maps& maps, Ring& ring,
                                        unsigned consumer) {
  const unsigned rows = p.rows, columns = p.columns, size = p.group_size;
  const unsigned groups = (columns + size - 1) / size, own_row = threadIdx.x / 4 * 2;
  const bool leads = threadIdx.x % 32 == 0;
  unsigned turn = consumer == 0;
  Place place;
  Codes codes;
  unsigned a[kSteps][4];
  codes.load(ring, place, own_row);
  codes.decode(a);
  for_each_tile(p, [&](unsigned first_row, unsigned first_vector) {
    float totals[WIDTH / 2] = {}, sums[WIDTH / 2];
    const float* scales = p.scales + Long(min(first_row + own_row, rows - 2)) * groups;
    for (unsigned column = 0, end = size; column < columns;) {
      const float scale[2] = {scales[0], scales[groups]};
      const unsigned x = shared_address(ring.stages[place.stage].x) / 16;
      if (kTurns) ring.turns[consumer].wait(turn), turn ^= 1;
      publish(a);
      UNROLLED for (int step = 0; step < kSteps; ++step)
        start_product<SCALAR>(sums, a[step], x + step / 4 * 8 * WIDTH + step % 4 * 2, step > 0);
      if (kTurns) ring.turns[(consumer + 1) % CONSUMERS].arrive_if(leads);
      commit_products();

      Barrier& empty = ring.empty[place.stage];
      place.advance();
      if ((column += kSpan) >= end) end += size, ++scales;
      codes.load(ring, place, own_row);
      // Without these two lines, the compiler puts that work off until the products are done.
      UNROLLED for (int i = 0; i < kSteps; ++i) keep(codes.nibbles[i % 2][i / 2]);
      ring.full[place.stage].wait(place.parity);
      await_products(sums);
      empty.arrive_if(leads);
      codes.decode(a);
      UNROLLED for (int i = 0; i < WIDTH / 2; ++i) totals[i] += scale[i / 2 % 2] * sums[i];
    }
    store(maps, ring, totals, consumer, first_row + 64 * consumer, first_vector);
  });
  if (threadIdx.x % 128 == 0) await_stores();
}

extern "C" __global__ void __launch_bounds__(128 * (CONSUMERS + 1), 1)
    warpgroups_product(Product p, Padding, const __grid_constant__ Maps maps) {
  extern __shared__ int4 dynamic_shared[];
  Ring& ring = aligned_in<Ring>(dynamic_shared);
  if (threadIdx.x < STAGES) {
    ring.full[threadIdx.x].start(1);
    ring.empty[threadIdx.x].start(4 * CONSUMERS);
  }
  if (threadIdx.x < CONSUMERS) ring.turns[threadIdx.x].start(4);
  __syncthreads();
  let_next_kernel_start();
  await_earlier_kernels();

  // The shuffle tells the compiler that a warp agrees on it.
  const unsigned warpgroup = __shfl_sync(kAllLanes, threadIdx.x / 128, 0);
  if (warpgroup == CONSUMERS) {
    if constexpr (CONSUMERS > 1) shrink_registers<24>();
    if (threadIdx.x % 128 == 0) produce(p, maps, ring);
  } else {
    if constexpr (CONSUMERS > 1) grow_registers<480 / CONSUMERS>();
    consume(p, maps, ring, warpgroup);
  }
}
#endif
