// A field of a struct that Python fills.
#pragma once

namespace engine {

struct Int {  // widened to a word, but read as 32 bits
  long long wide;

  operator int() const { return int(wide); }
};

}  // namespace engine
