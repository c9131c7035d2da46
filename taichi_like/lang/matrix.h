// Builds vectors and matrices, and their reductions and products.
#pragma once

#include <span>

#include "taichi_like/lang/arithmetic.h"

namespace taichi_like::detail {

// A vector of scalars, or a matrix whose rows are vectors, in the parts' promoted type.
Value stack(KernelBuilder& kernel, std::span<const Value> parts);
// A vector of all the parts' entries, converted to `type`.
Value concatenate(KernelBuilder& kernel, std::span<const Value> parts, ir::Type type);
// The same entries in another shape; a scalar fills it.
Value reshape(const Value& value, Shape shape);
// A square matrix with a scalar along its diagonal.
Value diagonal(KernelBuilder& kernel, std::uint32_t size, const Value& scalar);

// Combines all entries in order.
Value reduce(KernelBuilder& kernel, Binary op, const Value& value);
Value trace(KernelBuilder& kernel, const Value& matrix);
Value transpose(const Value& matrix);

// A vector acts as a row on the left and as a column on the right. The sums are computed in the
// entries' type, promoted with `least_sum`.
Value matmul(KernelBuilder& kernel, const Value& left, const Value& right,
             ir::Type least_sum = ir::Type::U1);
Value dot(KernelBuilder& kernel, const Value& left, const Value& right);
// A scalar for vectors of 2, a vector for vectors of 3.
Value cross(KernelBuilder& kernel, const Value& left, const Value& right);
Value outer_product(KernelBuilder& kernel, const Value& left, const Value& right);

// The sum of the entries' squares.
Value norm_squared(KernelBuilder& kernel, const Value& value);

// Refuses anything but a square matrix of `smallest` to `largest` rows. `what` names the operation.
void require_square(const Value& value, std::string_view what, std::uint32_t smallest,
                    std::uint32_t largest);

}  // namespace taichi_like::detail
