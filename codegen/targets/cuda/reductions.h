// Combines the values of several threads by shuffles, so that one atomic serves them all.
#pragma once

#include <array>
#include <map>

#include "codegen/llvm/atomics.h"
#include "codegen/targets/cuda/block_tables.h"
#include "codegen/targets/cuda/warp_sums.h"

namespace taichi_like::codegen::cuda {

class Reductions {
 public:
  explicit Reductions(Emission& e);

  // Emits any atomic. If its address is likely to be warp-uniform, the warp sums the values first.
  void emit(ir::Id atomic, Atomics& atomics, BlockTables& tables);
  // Returns the total in the block's first thread, and the identity in the others. Every thread of
  // the block must reach this point.
  Value* across_block(ir::Id atomic, Value* value);

 private:
  // Neighbouring threads with one offset form a run, as sorted particles do.
  struct Runs {
    Value* present;    // the mask of the threads that are here
    Value* exist;      // whether any has more than one thread
    Value* place;      // the threads before this one in its run
    Value* followers;  // the threads after it in its run
  };

  Runs find_runs(ir::Id atomic, std::uint32_t longest) const;
  void claim_once(ir::Id atomic, Atomics& atomics) const;
  void add_runs(ir::Id atomic, Atomics& atomics);
  Value* across_warp(ir::Id atomic, Value* value) const;

  Emission& e_;
  WarpSums warp_sums_;
  std::map<ir::Id, Runs> runs_;
  // Successive reductions alternate between two shared arrays, so that a barrier always separates
  // the reads of one array from its next writes.
  std::array<Value*, 2> warp_totals_{};
};

}  // namespace taichi_like::codegen::cuda
