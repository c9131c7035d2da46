// What the constant bounds of loops say about integers computed from their indices.
#pragma once

#include <cstdint>
#include <optional>

#include "codegen/ir/module.h"

namespace taichi_like::ir {

// The most that an i32 or i64 can be, if it is known to be small and never negative.
std::optional<std::int64_t> upper_bound(const Module& module, Id value);

// A value of the form high * radix + low, where 0 <= low < radix and nothing wraps.
struct TwoDigits {
  Id high;
  std::int64_t radix;
  Id low;
};
std::optional<TwoDigits> as_two_digits(const Module& module, Id value);

}  // namespace taichi_like::ir
