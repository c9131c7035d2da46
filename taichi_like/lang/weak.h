// Weak floats: those that are f32 only because that is the default, such as 0.1 and i / 3. Each is
// also computed in f64, which takes its place where it meets an f64, and is dead code otherwise.
#pragma once

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// What an operand that is a Python number of this value gives. It may be a run-time f64 or integer.
Value weak(KernelBuilder& kernel, const Value& number);

// Whether the value is an integer or a weak float, so that no rounding to f32 was asked for.
inline bool has_all_digits(const Value& value) {
  return !ir::is_float(value.type) || value.is_weak();
}

// Such a value in f64. Unlike a cast, this does not make the variables that it reads wider.
Value digits_of(KernelBuilder& kernel, const Value& value);

// A value's entries and then their f64 forms, to pass out of a region; and such a value again.
ir::Values all_ids(const Value& value);
Value with_ids(const Value& like, ir::Ids ids);

// compute(operands...), which is weak if it is an f32 and the operands have all their digits.
template <class Compute, class... Operands>
Value weakly(KernelBuilder& kernel, const Compute& compute, const Operands&... operands) {
  Value result = compute(operands...);
  if (result.type == ir::Type::F32 && (has_all_digits(operands) && ...))
    result.wide = compute(digits_of(kernel, operands)...).ids;
  return result;
}

}  // namespace taichi_like::detail
