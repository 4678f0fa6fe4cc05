// Working memory that a C++ kernel sizes for itself; scratch.py calls such kernels.
#pragma once
#include <cstdint>
#include <cstdlib>

// It starts on a cache line and is not cleared. No exception may leave a kernel, so a lack of
// memory is noted in `missing_bytes`, for the caller to raise.
template <class T> class Scratch {
 public:
  Scratch(std::int64_t count, std::int64_t* missing_bytes)
      : memory_(std::malloc(count * sizeof(T) + 64)) {
    if (!memory_) *missing_bytes += count * sizeof(T) + 64;
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { std::free(memory_); }

  T* get() const { return reinterpret_cast<T*>((std::uintptr_t(memory_) + 63) / 64 * 64); }

 private:
  void* const memory_;
};
