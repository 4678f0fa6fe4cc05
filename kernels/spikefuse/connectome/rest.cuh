// Puts every cell at rest, with its flags. One thread for each; both tables ascend by cell.
// Saves three launches and two uploads, whose cost to the host shows beside a short run.
#pragma once
#include "cell.cuh"

// The place of the first row that is not below `cell`. A row is WORDS long, its cell first.
template <int WORDS>
__device__ long long first_from(const void* table, long long rows, long long cell) {
  long long low = 0;
  while (low < rows) {
    const long long middle = (low + rows) / 2;
    if (static_cast<const long long*>(table)[middle * WORDS] < cell) low = middle + 1;
    else rows = middle;
  }
  return low;
}

extern "C" __global__ void rest(const Coefficients* coefficients, const Driven* driven, Real* vs,
                                Real* gs, int* statuses, long long cells, long long driven_count,
                                long long silenced_count) {
  const long long cell = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (cell >= cells) return;
  const long long* const silenced = &driven[driven_count].cell;
  const long long as_driven = first_from<3>(driven, driven_count, cell);
  const long long as_silenced = first_from<1>(silenced, silenced_count, cell);
  vs[cell] = coefficients->rest, gs[cell] = 0;
  statuses[cell] = (as_driven < driven_count && driven[as_driven].cell == cell ? kDriven : 0) |
                   (as_silenced < silenced_count && silenced[as_silenced] == cell ? kSilenced : 0);
}
