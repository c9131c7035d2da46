// Atomic updates by each of their strategies.
#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "codegen/llvm/block_tables.h"
#include "codegen/llvm/memory.h"

namespace taichi_like::codegen {

class Atomics {
 public:
  Atomics(Emission& e, BlockTables& tables);

  void emit(ir::Id id);
  // Applies what the thread has accumulated in registers. On the GPU the whole block must get here.
  void flush_reductions();

 private:
  struct Reduction {
    ir::Id atomic;
    Place place;  // one scalar
    llvm::AllocaInst* partial;
  };
  // The buffer, offset, displacement and opcode.
  using ReductionKey = std::tuple<ir::BufferId, ir::Id, std::int64_t, ir::Op>;

  Value* identity(ir::Id id) const;
  Value* combine(ir::Id id, Value* left, Value* right) const;
  Value* across_lanes(ir::Id id, Value* vector) const;
  Value* across_warp(ir::Id id, Value* value) const;
  Value* across_block(ir::Id id, Value* value, Value* totals) const;
  void emit_invariant(ir::Id value);

  void emit_for_warp(ir::Id id);
  void emit_for_thread(ir::Id id);
  void accumulate(ir::Id id, const Place& place);
  ValueList apply(ir::Id id, const Place& place);
  Value* update(ir::Id id, Value* address, Value* value) const;
  Value* compare_and_swap(ir::Id id, Value* address, Value* value) const;
  void update_one_row(ir::Id id, const Place& place) const;
  void update_rows(ir::Id id, const Place& place) const;
  ValueList update_lane_by_lane(ir::Id id, const Place& place) const;

  Emission& e_;
  BlockTables& tables_;
  std::set<ir::Id> warp_sums_;  // atomics
  std::vector<Reduction> reductions_;
  std::map<ReductionKey, llvm::AllocaInst*> partials_;
};

}  // namespace taichi_like::codegen
