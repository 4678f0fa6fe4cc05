// Ternary weights times activations, for any number of columns and any group size.
// A warp makes one value of y. A lane decodes a word at a time, and applies a scale once for each
// run of a group's columns. tiled.cu is far faster where it applies.
#include "product.cuh"

extern "C" __global__ void general_product(Product p) {
  const Long output = thread_in_grid() / 32;
  if (output >= p.rows * p.vectors) return;
  const unsigned columns = p.columns, size = p.group_size, words = (columns + 15) / 16;
  const Long row = output % p.rows;
  const float* scales = p.scales + row * ((columns + size - 1) / size);
  const SCALAR* x = p.x + output / p.rows * columns;

  float total = 0;
  for (unsigned at = threadIdx.x % 32; at < words; at += 32) {
    unsigned codes = p.words[row * words + at];
    const unsigned end = min(16 * at + 16, columns);
    for (unsigned column = 16 * at, group = column / size; column < end; ++group) {
      float sum = 0;
      for (const unsigned stop = min(end, (group + 1) * size); column < stop; ++column, codes >>= 2)
        sum = fmaf(int(codes & 1) - int(codes >> 1 & 1), float(x[column]), sum);
      total = fmaf(scales[group], sum, total);
    }
  }
  for (int distance = 16; distance; distance /= 2)
    total += __shfl_xor_sync(kAllLanes, total, distance);
  if (threadIdx.x % 32 == 0) p.y[output] = total;
}
