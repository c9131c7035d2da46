// Real funcs. Each is translated at its first call, and may call itself. Its loops are serial.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

struct Function {
  ir::Id id = ir::kNoId;
  std::vector<Value> parameters;  // with the types and shapes of the first call's arguments
};

// The type and shape of a result.
using ValueKind = std::pair<ir::Type, Shape>;

// Starts the body of a function that is called here.
Function begin_function(KernelBuilder& kernel, std::span<const Value> arguments);
// Ends the body, and gives the results of the first call.
std::vector<Value> end_function(KernelBuilder& kernel, std::span<const Value> results);

// Whether a function that has ended can be called from anywhere: it uses nothing of its first
// caller.
bool is_self_contained(KernelBuilder& kernel, const Function& function);
// Calls such a function, or one whose body is still open. A recursion fails if the stack is full.
std::vector<Value> call(KernelBuilder& kernel, const Function& function,
                        std::span<const Value> arguments, std::span<const ValueKind> results);

}  // namespace taichi_like::detail
