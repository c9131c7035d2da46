// Weakly typed floats, as in NumPy: those that are f32 only by default, such as 0.1 and i / 3. Each
// is also computed in f64. That form is used if the value meets an f64, and is dead code otherwise.
#pragma once

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// Gives a number the type of a Python literal: an untyped default integer, or a weak default float.
// `number` may be a run-time f64 or integer.
Value weak(KernelBuilder& kernel, const Value& number);

// Whether the value is an integer or a weak float, so that the user has not asked for f32 rounding.
inline bool has_all_digits(const Value& value) {
  return !ir::is_float(value.type) || value.is_weak();
}

// The full-precision f64 form of such a value. Unlike cast(), this widens no variables.
Value digits_of(KernelBuilder& kernel, const Value& value);

// all_ids() flattens a value and its f64 form, so a region can yield them. with_ids() undoes that.
ir::Values all_ids(const Value& value);
Value with_ids(const Value& like, ir::Ids ids);

// Returns compute(operands...). If that is an f32 and all operands have all their digits, the
// result is weak, and `compute` is called again for its f64 form.
template <class Compute, class... Operands>
Value weakly(KernelBuilder& kernel, const Compute& compute, const Operands&... operands) {
  Value result = compute(operands...);
  if (result.type == ir::Type::F32 && (has_all_digits(operands) && ...))
    result.wide = compute(digits_of(kernel, operands)...).ids;
  return result;
}

}  // namespace taichi_like::detail
