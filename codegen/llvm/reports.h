// Rare events: prints, failures and faults. Each costs a loop one test of its mask, and all else
// lies in a cold block.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

// Prints for each live lane, or ends the thread with the failure of the first.
void emit_report(Emission& e, std::uint32_t message, ir::Ids values);
// Records the fault of the first live lane that fails a Check.
void emit_check(Emission& e, ir::Id id);

// A call would cost a CPU loop its vector registers, so a task keeps its first fault on the stack,
// and posts it when it ends.
void reserve_fault(Emission& e);
void post_fault(Emission& e);

}  // namespace taichi_like::codegen
