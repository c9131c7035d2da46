// Emits prints, failures and faults. Each costs a loop one test of its mask, and the rest lies in a
// cold block.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

// Prints for each live lane. For a failure, reports the first live lane and ends the thread.
void emit_report(Emission& e, std::uint32_t message, ir::Ids values);
// Records the fault of the first live lane that fails a Check.
void emit_check(Emission& e, ir::Id id);

// ---- Helpers for the targets' message records, which are arrays of 64-bit words.
Value* word_at(llvm::IRBuilder<>& b, Value* address, std::size_t k);
// The stores are volatile, or LLVM would carry a record through the loop in registers.
void write_words(llvm::IRBuilder<>& b, Value* address, const ValueList& words);

}  // namespace taichi_like::codegen
