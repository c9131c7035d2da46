// Appends prints and failures to the abi::MessageLog in the device's memory.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cuda {

void post_to_log(Emission& e, std::uint32_t message, ValueList words);

}  // namespace taichi_like::codegen::cuda
