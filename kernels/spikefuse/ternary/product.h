// The argument of product.cpp: y[vector, row] = sum of scale * sign * x[vector, column].
#pragma once
#include "../tensors/scratch.h"
#include "../tensors/vectors.h"

struct CpuProduct {
  const std::uint32_t* words;  // [rows, ceil(columns / 16)], as in packing.py
  const float* scales;         // [rows, ceil(columns / group_size)]
  i64 rows, columns, group_size;
  const void* x;
  i64 vectors;
  void* y;
  i64 format;  // of x and y

  Matrix<std::uint32_t> word_matrix() const { return {words, rows, ceil_div(columns, 16)}; }
  Matrix<float> scale_matrix() const { return {scales, rows, ceil_div(columns, group_size)}; }
};

constexpr std::uint32_t kLowBits = 0x55555555;  // of the 16 codes in a word
