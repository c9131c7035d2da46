// Derivatives inside a kernel: of a func by one argument, of one's own, or none at all.
// Each takes a callback that builds the func's code.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

using Mapping = std::function<Value(const Value&)>;

// The derivatives of function(x), as a matrix with a row for each of its entries and a column for
// each of x. `what` names the function in errors.
Value jacobian(KernelBuilder& kernel, const Value& x, const Mapping& function,
               std::string_view what);

// Gives forward(arguments), whose derivatives by those come from `backward`. That takes the
// result's gradient, and gives one for each argument.
Value with_gradient(KernelBuilder& kernel, std::span<const Value> arguments,
                    const std::function<Value(const std::vector<Value>&)>& forward,
                    const std::function<std::vector<Value>(const Value&)>& backward,
                    std::string_view what);

// The value, with no derivative.
Value detached(KernelBuilder& kernel, Value value);

// What `body` writes to fields, to arrays and to earlier variables has no derivative.
void with_constant_writes(KernelBuilder& kernel, const std::function<void()>& body);
// What to write in place of `value`. `local` is the target, or kNoId for a buffer.
Value as_written(KernelBuilder& kernel, ir::Id local, const Value& value);

}  // namespace taichi_like::detail
