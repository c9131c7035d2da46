// Vectors of one width, and masks over them. With width 1 a "vector" is a plain scalar.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/IRBuilder.h>

#include "codegen/ir/type.h"

namespace taichi_like::codegen {

using llvm::Value;
using ValueList = llvm::SmallVector<Value*, 16>;

class Lanes {
 public:
  // Without mask registers, a boolean vector is kept as integers that are 0 or -1. LLVM would
  // otherwise pack and unpack it at the boundary of every basic block.
  Lanes(llvm::IRBuilder<>& builder, int width, bool mask_registers)
      : b_(builder), width_(width), mask_registers_(mask_registers) {}

  int width() const { return width_; }
  bool has_mask_registers() const { return mask_registers_; }

  llvm::Type* scalar_type(ir::Type type) const;
  // Like scalar_type(), but a u1 takes a byte.
  llvm::Type* memory_type(ir::Type type) const;
  llvm::Type* vector_of(llvm::Type* scalar) const;
  llvm::Constant* constant(ir::Constant value) const;

  Value* splat(Value* scalar) const;
  // 0, 1, 2, ... in an integer type.
  Value* iota(llvm::Type* type) const;

  // Converts a boolean scalar or vector to i1, and back.
  Value* to_bits(Value* truth) const;
  Value* from_bits(Value* bits) const;
  // Converts a value to its memory representation, and back.
  Value* to_memory(ir::Type type, Value* value) const;
  Value* from_memory(ir::Type type, Value* stored) const;

  // In the functions below, a null mask means all lanes.
  Value* all_lanes() const { return splat(b_.getTrue()); }
  Value* both(Value* mask, Value* truth) const;
  Value* choose(Value* mask, Value* live, Value* dead) const;
  // One bit for each lane of a mask, in an i32.
  Value* packed(Value* mask) const;
  Value* any(Value* mask) const;
  Value* all(Value* mask) const;
  Value* first_live(Value* mask) const;
  Value* last_live(Value* mask) const;

 private:
  int truth_bits() const { return width_ < 8 ? 64 : 32; }

  llvm::IRBuilder<>& b_;
  int width_;
  bool mask_registers_;
};

ValueList zeros_like(const ValueList& values);

// Structured control flow on an LLVM builder.
using Producer = llvm::function_ref<ValueList()>;

llvm::BasicBlock* new_block(llvm::IRBuilder<>& b, const char* name);
// Emits an if-else, and returns phis of the values that the two branches produce.
ValueList branch(llvm::IRBuilder<>& b, Value* condition, Producer if_true, Producer if_false);
void when(llvm::IRBuilder<>& b, Value* condition, llvm::function_ref<void()> body);
// Like when(), but marks the body as cold.
void when_rarely(llvm::IRBuilder<>& b, Value* condition, llvm::function_ref<void()> body);
// Tells LLVM the likely outcome of a block's terminating branch.
void expect(llvm::BasicBlock* block, bool condition);
// Emits a loop over the set bits of `live`, lowest first; `live` must not be zero. `body` takes the
// lane's number and the carried values, and returns their next values.
ValueList each_lane(llvm::IRBuilder<>& b, Value* live, const ValueList& carried,
                    llvm::function_ref<ValueList(Value*, const ValueList&)> body);
// Emits a loop over begin, begin + step, ... below end. The counter must not overflow.
void count(llvm::IRBuilder<>& b, Value* begin, Value* end, Value* step,
           llvm::function_ref<void(Value*)> body);

}  // namespace taichi_like::codegen
