// Derivatives inside a kernel: a func's Jacobian, a func with a custom gradient, and no_grad. Each
// takes a callback that builds the func's code.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

using Mapping = std::function<Value(const Value&)>;

// The Jacobian of function(x), with a row for each entry of the result and a column for each entry
// of x. `what` names the function in errors.
Value jacobian(KernelBuilder& kernel, const Value& x, const Mapping& function,
               std::string_view what);

// Returns forward(arguments), with derivatives that come from `backward`. That maps the result's
// gradient to a gradient for each argument.
Value with_gradient(KernelBuilder& kernel, std::span<const Value> arguments,
                    const std::function<Value(const std::vector<Value>&)>& forward,
                    const std::function<std::vector<Value>(const Value&)>& backward,
                    std::string_view what);

// The value, with no derivative.
Value detached(KernelBuilder& kernel, Value value);

// Runs `body`, and detaches whatever it writes to fields, arrays and variables declared before it.
void with_constant_writes(KernelBuilder& kernel, const std::function<void()>& body);
// The value to store: detached if with_constant_writes() covers the target, and otherwise as it is.
// `local` is the target, or kNoId for a buffer.
Value as_written(KernelBuilder& kernel, ir::Id local, const Value& value);

}  // namespace taichi_like::detail
