// Stands in for the toolkit's header.
#pragma once
#include "block.h"

namespace cooperative_groups {
struct this_grid {
  void sync() { emulator::stop(emulator::kGridBarrier); }
};
}  // namespace cooperative_groups
