// Emits atomic updates, according to their strategies.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "codegen/llvm/memory.h"

namespace taichi_like::codegen {

// An atomic's identity element and operation, on values in their memory representation.
Value* identity_for(Emission& e, ir::Id atomic);
Value* combine_for(Emission& e, ir::Id atomic, Value* left, Value* right);
// Bit-casts a scalar to an integer of the same width.
Value* as_integer(llvm::IRBuilder<>& b, Value* value);

class Atomics {
 public:
  explicit Atomics(Emission& e) : e_(e) {}

  // Handles every strategy except Block. A target that uses Block must intercept it.
  void emit(ir::Id id);
  // Emits a scalar atomic whose results are unused, with other values than its own.
  void add_instead(ir::Id id, const ValueList& values) const;
  // Writes the thread's register accumulators to memory. Every thread must reach this point.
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

  // Updates one scalar with the atomic's operation and strategy, and returns the old value.
  Value* update(ir::Id id, Value* address, Value* value) const;
  void accumulate(ir::Id id, const Place& place);
  ValueList apply(ir::Id id, const Place& place);
  Value* update_by_swaps(ir::Id id, Value* address, Value* value) const;
  Value* swap(ir::Id id, Value* address, Value* desired, Value* expected) const;
  Value* swap_in_each_lane(ir::Id id, const Place& place) const;
  void update_one_row(ir::Id id, const Place& place) const;
  void update_rows(ir::Id id, const Place& place) const;
  ValueList update_lane_by_lane(ir::Id id, const Place& place) const;

  Emission& e_;
  std::vector<Reduction> reductions_;
  std::map<ReductionKey, llvm::AllocaInst*> partials_;
};

}  // namespace taichi_like::codegen
