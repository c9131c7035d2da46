// Range facts about integers that are computed from the indices of loops with constant bounds.
#pragma once

#include <cstdint>
#include <optional>

#include "codegen/ir/module.h"

namespace taichi_like::ir {

// An upper bound of an i32 or i64, if it is known to lie in [0, kSmallSpan).
std::optional<std::int64_t> upper_bound(const Module& module, Id value);

// A value of the form high * radix + low, where 0 <= low < radix and nothing wraps.
struct TwoDigits {
  Id high;
  std::int64_t radix;
  Id low;
};
std::optional<TwoDigits> as_two_digits(const Module& module, Id value);

}  // namespace taichi_like::ir
