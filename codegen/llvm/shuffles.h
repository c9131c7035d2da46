// Vector shuffles. A "row" is one element of a field; a "column" is one component across all lanes.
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

// Transposes between a row of 1 to 4 entries for each lane, and columns.
ValueList rows_to_columns(llvm::IRBuilder<>& b, const ValueList& rows);
ValueList columns_to_rows(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> columns);
// Deinterleaves x0 y0 z0 x1 ..., given as vectors of four scalars, into three columns. No shuffle
// crosses the halves of an AVX2 register.
ValueList triples_to_columns(llvm::IRBuilder<>& b, const ValueList& quads);

// Applies a function that takes vectors of exactly `length` entries to longer or shorter ones.
Value* in_pieces(llvm::IRBuilder<>& b, const ValueList& operands, int length,
                 llvm::function_ref<Value*(const ValueList&)> apply);
// Applies a scalar function to each lane. If the operands are scalars, it is applied once.
Value* lane_by_lane(llvm::IRBuilder<>& b, const ValueList& operands,
                    llvm::function_ref<Value*(const ValueList&)> apply);

}  // namespace taichi_like::codegen
