// Functions that may call themselves. One that does not is inlined, with serial loops.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

struct OpenFunction {
  ir::Id id = ir::kNoId;
  std::vector<Value> parameters;  // with the types and shapes of the first call's arguments
};

// The type and shape of a result.
using ValueKind = std::pair<ir::Type, Shape>;

// Starts the body of a function that is called here.
OpenFunction begin_function(KernelBuilder& kernel, std::span<const Value> arguments);
// Calls a function from inside its own body. The launch fails if the stack is full.
std::vector<Value> recurse(KernelBuilder& kernel, const OpenFunction& function,
                           std::span<const Value> arguments, std::span<const ValueKind> results);
// Ends the body, and gives the results of the first call.
std::vector<Value> end_function(KernelBuilder& kernel, std::span<const Value> results);

}  // namespace taichi_like::detail
