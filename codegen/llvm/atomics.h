// Atomic updates by each of their strategies.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "codegen/llvm/memory.h"

namespace taichi_like::codegen {

// The identity of an atomic's operation, and the operation itself, on values as they lie in memory.
Value* identity_for(Emission& e, ir::Id atomic);
Value* combine_for(Emission& e, ir::Id atomic, Value* left, Value* right);
// A scalar's bits.
Value* as_integer(llvm::IRBuilder<>& b, Value* value);

class Atomics {
 public:
  explicit Atomics(Emission& e) : e_(e) {}

  // Takes every strategy but Block, which a target that chooses it must intercept.
  void emit(ir::Id id);
  // Updates one scalar by the atomic's operation and strategy, and gives its old value.
  Value* update(ir::Id id, Value* address, Value* value) const;
  // Applies what the thread has accumulated in registers. Every thread must get here.
  void flush_reductions();

 private:
  struct Reduction {
    ir::Id atomic;
    Place place;  // one scalar
    llvm::AllocaInst* partial;
  };
  // The buffer, offset, displacement and opcode.
  using ReductionKey = std::tuple<ir::BufferId, ir::Id, std::int64_t, ir::Op>;

  Value* identity(ir::Id id) const { return identity_for(e_, id); }
  Value* combine(ir::Id id, Value* left, Value* right) const {
    return combine_for(e_, id, left, right);
  }
  Value* across_lanes(ir::Id id, Value* vector) const;
  void emit_invariant(ir::Id value);

  void accumulate(ir::Id id, const Place& place);
  ValueList apply(ir::Id id, const Place& place);
  Value* compare_and_swap(ir::Id id, Value* address, Value* value) const;
  void update_one_row(ir::Id id, const Place& place) const;
  void update_rows(ir::Id id, const Place& place) const;
  ValueList update_lane_by_lane(ir::Id id, const Place& place) const;

  Emission& e_;
  std::vector<Reduction> reductions_;
  std::map<ReductionKey, llvm::AllocaInst*> partials_;
};

}  // namespace taichi_like::codegen
