// Prints and failures: a call to the host's sink on the CPU, a record in the log on the GPU.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

// A failure also ends the thread's work.
void emit_report(Emission& e, std::uint32_t message, ir::Ids values);

}  // namespace taichi_like::codegen
