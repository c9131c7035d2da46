// Warns about the source lines that stay nondeterministic even with `deterministic` set.
#pragma once

#include <span>

#include "taichi_like/core/context.h"
#include "taichi_like/core/kernel.h"

namespace taichi_like::detail {

// Warns about each line of a front end's module whose result still depends on thread order.
void warn_of_races(const Context& context, const ir::Module& module,
                   std::span<const FieldBinding> fields);

// Warns about each float sum that ExactSums cannot make exact. Takes the same module as ExactSums.
void warn_of_inexact_sums(const Context& context, const ir::Module& module);

}  // namespace taichi_like::detail
