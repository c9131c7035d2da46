// Names the lines for which `deterministic` cannot keep its promise.
#pragma once

#include <span>

#include "taichi_like/core/context.h"
#include "taichi_like/core/kernel.h"

namespace taichi_like::detail {

// Warns of each line, in a front end's module, whose outcome still depends on the threads' order.
void warn_of_races(const Context& context, const ir::Module& module,
                   std::span<const FieldBinding> fields);

// Warns of each float sum that ExactSums must leave as it is. Takes the module that it will get.
void warn_of_inexact_sums(const Context& context, const ir::Module& module);

}  // namespace taichi_like::detail
