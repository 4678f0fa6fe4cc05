// Work is dealt to the blocks warp by warp, so that a small or clustered load reaches them all.
#pragma once

constexpr int kWarp = 32;

__device__ inline unsigned dealt(unsigned thread) {
  return (thread / kWarp * gridDim.x + blockIdx.x) * kWarp + thread % kWarp;
}
