// Rearranging vectors. An element of a field is a "row"; one component across lanes is a "column".
#pragma once

#include "codegen/llvm/lanes.h"

namespace taichi_like::codegen {

int length_of(const Value* vector);

// The vector whose entry k is entry source(k) of `vector`.
Value* permute(llvm::IRBuilder<>& b, Value* vector, int length,
               llvm::function_ref<int(int)> source);
Value* slice(llvm::IRBuilder<>& b, Value* vector, int first, int length);
Value* concatenate(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> vectors);
Value* vector_from(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> scalars);

// The columns' entries lane by lane: x0 y0 x1 y1 ...
Value* interleave(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> columns);

// Transposes one short vector for each lane, of 1 to 4 entries, and back.
ValueList rows_to_columns(llvm::IRBuilder<>& b, const ValueList& rows);
ValueList columns_to_rows(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> columns);
// The three columns of x0 y0 z0 x1 ..., which comes four scalars at a time. No shuffle crosses the
// halves of an AVX2 register.
ValueList triples_to_columns(llvm::IRBuilder<>& b, const ValueList& quads);

// Applies a function that takes vectors of exactly `length` entries to longer or shorter ones.
Value* in_pieces(llvm::IRBuilder<>& b, const ValueList& operands, int length,
                 llvm::function_ref<Value*(const ValueList&)> apply);
// The same for a function of scalars. Scalar operands go to it as they are.
Value* lane_by_lane(llvm::IRBuilder<>& b, const ValueList& operands,
                    llvm::function_ref<Value*(const ValueList&)> apply);

}  // namespace taichi_like::codegen
