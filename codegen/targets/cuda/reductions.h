// Combines the values of several threads by shuffles, so that one atomic serves them all.
#pragma once

#include <array>
#include <set>

#include "codegen/llvm/atomics.h"
#include "codegen/targets/cuda/block_tables.h"

namespace taichi_like::codegen::cuda {

class Reductions {
 public:
  explicit Reductions(Emission& e);

  // Emits any atomic. One whose address a whole warp is likely to share is summed there first.
  void emit(ir::Id atomic, Atomics& atomics, BlockTables& tables) const;
  // The block's first thread gets the total, and all others the identity. All must get here.
  Value* across_block(ir::Id atomic, Value* value);

 private:
  Value* across_warp(ir::Id atomic, Value* value) const;

  Emission& e_;
  std::set<ir::Id> warp_sums_;  // atomics
  // Two shared arrays serve any number of reductions in turn: a barrier lies between the reads of
  // one and its next writes.
  std::array<Value*, 2> warp_totals_{};
};

}  // namespace taichi_like::codegen::cuda
