// Describes how quantised numbers lie in the bits of a word.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/ir/type.h"

namespace taichi_like::codegen::quant {

enum class Kind : std::uint8_t {
  kInteger,  // two's complement, if it is signed
  kFixed,    // an integer times `scale`
  kFloat,    // a sign above a magnitude, and an exponent elsewhere in the word
};

// One number in a word. Floats with the same `exponent_start` share their exponent.
struct Member {
  Kind kind = Kind::kInteger;
  ir::Type compute = ir::Type::I32;  // what kernels see
  bool is_signed = true;
  std::uint32_t start = 0;  // the lowest bit of its digits
  std::uint32_t bits = 0;   // of its digits, the sign included
  std::uint32_t exponent_start = 0;
  std::uint32_t exponent_bits = 0;
  double scale = 1;
};

// How one axis of a quantised field maps to the field of its words.
struct Axis {
  std::int64_t per_word = 1;  // neighbouring elements in one word
  bool indexes_words = true;  // false if the field of words lacks this axis
};

// In a quant array, the members repeat every `period` bits, for each element in C order.
struct Word {
  std::vector<Member> members;
  std::vector<Axis> axes;  // empty unless it is a quant array
  std::uint32_t period = 0;
};

}  // namespace taichi_like::codegen::quant
