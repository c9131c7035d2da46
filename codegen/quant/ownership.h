// Finds the words that only one iteration of a parallel loop writes. Those need no atomics.
#pragma once

#include <cstdint>
#include <map>

#include "codegen/ir/builder.h"
#include "codegen/quant/uses.h"

namespace taichi_like::codegen::quant {

// An element's word, and how far up in that word the element's members lie.
struct Slot {
  ir::Values indices;
  ir::Id shift;  // an i32
};
Slot slot_of(ir::Builder& b, ir::BufferId field, const Word& word, ir::Ids indices);

enum class Writers : std::uint8_t {
  kOne,
  kSome,
  kAll,  // every iteration along some axis writes the same word
};
// For each parallel loop, in order, the buffers of words that it writes.
std::vector<std::map<ir::BufferId, Writers>> find_writers(const ir::Module& module,
                                                          const Uses& uses);

// Makes a long loop that writes a quant array at its own index run over words:
//
//   parallel (%i = 0 to 65536) {          parallel (%w = 0 to 2048) {
//     x[%i] = ...                   =>      for (%k = 0 to 32) { x[%w * 32 + %k] = ... }
//   }                                     }
ir::Module loop_over_words(const ir::Module& module, const Uses& uses);

}  // namespace taichi_like::codegen::quant
