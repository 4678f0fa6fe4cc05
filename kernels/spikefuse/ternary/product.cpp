// Ternary weights times activations on the CPU, for any sizes and any group size.
//   y[vector, row] = sum over groups of scale[row, group] * sum of sign * x[vector, column]
// Sums are in float32. Each value of y has one writer and one order of summation, whatever the
// number of threads. Saves unpacking the weights, and reads a sixteenth of their bytes in float32.
#include "by_rows.h"
#include "by_tables.h"

extern "C" void ternary_product(const CpuProduct* product, i64 threads, i64* missing_bytes) {
  const CpuProduct& p = *product;
  if (!p.rows || !p.vectors) return;
  if (double(p.rows) * p.columns * p.vectors < kLeastToShare) threads = 1;
  auto multiply = by_tables::beats_rows(p) ? by_tables::multiply : ByRows<Singles>::multiply;
#ifdef __AVX512F__
  if (p.group_size % 2 == 0 || p.group_size >= p.columns) {  // no pair lies in two groups
#ifdef __AVX512BF16__
    if (p.format == kBFloat16) multiply = ByRows<BFloat16Pairs>::multiply;
#endif
    if (p.vectors == 1) multiply = ByRows<Pairs>::multiply;
  }
#endif
  multiply(p, threads, missing_bytes);
}
