#include "taichi_like/lang/matrix.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <limits>

#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/fusing.h"
#include "taichi_like/lang/weak.h"

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Type;

void require_vectors(const Value& left, const Value& right, std::string_view what, bool same_size) {
  if (left.shape.rank == 1 && right.shape.rank == 1 && (!same_size || left.shape == right.shape)) {
    return;
  }
  type_error(fmt::format("{} takes two vectors{}, not {} and {}", what,
                         same_size ? " of one size" : "", describe(left), describe(right)));
}

// Calls compute(left, right) after converting both to their promoted arithmetic type.
template <class Compute>
Value in_product_type(KernelBuilder& kernel, const Value& left, const Value& right,
                      const Compute& compute) {
  const auto converted = [&](const Value& x, const Value& y) {
    const Type type = counted(kernel, promote(x.type, y.type));
    const Value a = cast(kernel, x, type);
    return as_products(compute(a, cast(kernel, y, type)));
  };
  return weakly(kernel, converted, left, right);
}

}  // namespace

void require_square(const Value& value, std::string_view what, std::uint32_t smallest,
                    std::uint32_t largest) {
  if (value.shape.rank != 2 || value.shape.rows != value.shape.columns) {
    type_error(fmt::format("{} takes a square matrix, not {}", what, describe(value)));
  }
  if (value.shape.rows < smallest || value.shape.rows > largest) {
    type_error(fmt::format("{0} takes a matrix from {1}x{1} to {2}x{2}, not {3}", what, smallest,
                           largest, describe(value)));
  }
}

Value stack(KernelBuilder& kernel, std::span<const Value> parts) {
  if (parts.empty()) return {kernel.default_integer(), Shape::vector(0), {}};
  const Shape inner = parts[0].shape;
  Type type = parts[0].type;
  for (const Value& part : parts) {
    if (part.shape != inner || inner.rank == 2) {
      type_error(
          fmt::format("a vector is made of scalars and a matrix of rows of one size, but "
                      "these parts are {} and {}",
                      describe(parts[0]), describe(part)));
    }
    type = promote(type, part.type);
  }
  const Shape shape =
      inner.rank == 1 ? Shape::matrix(parts.size(), inner.rows) : Shape::vector(parts.size());
  Value result = concatenate(kernel, parts, type);
  result.shape = shape;
  result.is_untyped = std::ranges::all_of(parts, &Value::is_untyped);
  if (type != Type::F32 || !std::ranges::all_of(parts, has_all_digits)) return result;
  for (const Value& part : parts)
    std::ranges::copy(digits_of(kernel, part).ids, std::back_inserter(result.wide));
  return result;
}

Value concatenate(KernelBuilder& kernel, std::span<const Value> parts, Type type) {
  Value result{type, {}, {}};
  for (const Value& part : parts) {
    std::ranges::copy(cast(kernel, part, type).ids, std::back_inserter(result.ids));
    for (std::size_t k = 0; k < part.ids.size(); ++k)
      result.terms.push_back(part.type == type ? part.term(k) : Term{});
  }
  result.shape = Shape::vector(result.ids.size());
  return result;
}

Value reshape(const Value& value, Shape shape) {
  if (!value.shape.is_scalar() && value.shape.size() != shape.size()) {
    type_error(fmt::format("{} has {} entries, but {} are given", describe(shape), shape.size(),
                           value.shape.size()));
  }
  Value result = gather(value, shape, [](std::uint32_t k) { return k; });
  if (value.shape.size() == shape.size()) result.terms = value.terms;
  return result;
}

Value diagonal(KernelBuilder& kernel, std::uint32_t size, const Value& scalar) {
  if (!scalar.shape.is_scalar()) {
    type_error(fmt::format("diag takes a scalar, not {}", describe(scalar)));
  }
  const auto compute = [&](const Value& x) {
    return generate(x.type, Shape::matrix(size, size), [&](std::uint32_t k) {
      return k % (size + 1) == 0 ? x.ids[0] : kernel.ir().integer(x.type, 0);
    });
  };
  return weakly(kernel, compute, scalar);
}

Value reduce(KernelBuilder& kernel, Binary op, const Value& value) {
  if (value.ids.empty()) type_error("a vector with no entries cannot be reduced");
  Value result = value.entry(0);
  for (std::size_t k = 1; k < value.ids.size(); ++k) {
    result = binary(kernel, op, result, value.entry(k));
  }
  return result;
}

Value trace(KernelBuilder& kernel, const Value& matrix) {
  require_square(matrix, "trace", 1, std::numeric_limits<std::uint32_t>::max());
  return reduce(kernel, Binary::kAdd,
                gather(matrix, Shape::vector(matrix.shape.rows),
                       [&](std::uint32_t k) { return k * (matrix.shape.rows + 1); }));
}

Value transpose(const Value& matrix) {
  if (matrix.shape.rank != 2) {
    type_error(
        fmt::format("transpose takes a matrix, not {}: for a vector's product with its "
                    "transpose, use outer_product or dot",
                    describe(matrix)));
  }
  const std::uint32_t rows = matrix.shape.rows;
  const std::uint32_t columns = matrix.shape.columns;
  return gather(matrix, Shape::matrix(columns, rows),
                [&](std::uint32_t k) { return k % rows * columns + k / rows; });
}

Value matmul(KernelBuilder& kernel, const Value& left, const Value& right, Type least_sum) {
  const bool left_is_row = left.shape.rank == 1;
  const std::uint32_t depth = left_is_row ? left.shape.rows : left.shape.columns;
  if (left.shape.is_scalar() || right.shape.is_scalar()) {
    type_error(fmt::format("'@' takes vectors and matrices, not {} and {}: use '*' for a scalar",
                           describe(left), describe(right)));
  }
  if (depth != right.shape.rows || depth == 0) {
    type_error(
        fmt::format("'@' cannot multiply {} by {}: the left's {} columns must match the "
                    "right's {} rows",
                    describe(left), describe(right), depth, right.shape.rows));
  }
  const std::uint32_t columns = right.shape.columns;
  Shape shape = Shape::matrix(left.shape.rows, columns);
  if (right.shape.rank == 1) shape = left_is_row ? Shape{} : Shape::vector(left.shape.rows);
  if (right.shape.rank == 2 && left_is_row) shape = Shape::vector(columns);

  ir::Builder& ir = kernel.ir();
  return in_product_type(kernel, left, right, [&](const Value& a, const Value& b) {
    const Type sum_type = promote(a.type, least_sum);
    return generate(sum_type, shape, [&](std::uint32_t k) {
      Id sum = ir::kNoId;
      for (std::uint32_t d = 0; d < depth; ++d) {
        const Id term = ir.cast(
            sum_type, ir.binary(Op::Mul, a.ids[k / columns * depth + d], b.at(d, k % columns)));
        sum = d == 0 ? term : ir.binary(Op::Add, sum, term);
      }
      return sum;
    });
  });
}

Value dot(KernelBuilder& kernel, const Value& left, const Value& right) {
  require_vectors(left, right, "dot", true);
  return matmul(kernel, left, right);
}

Value cross(KernelBuilder& kernel, const Value& left, const Value& right) {
  require_vectors(left, right, "cross", true);
  const std::uint32_t size = left.shape.rows;
  if (size != 2 && size != 3) {
    type_error(fmt::format("cross takes vectors of 2 or 3, not {}", describe(left)));
  }
  ir::Builder& ir = kernel.ir();
  return in_product_type(kernel, left, right, [&](const Value& a, const Value& b) {
    const auto wedge = [&](std::uint32_t i, std::uint32_t j) {
      const Id forward = ir.binary(Op::Mul, a.ids[i], b.ids[j]);
      return ir.binary(Op::Sub, forward, ir.binary(Op::Mul, a.ids[j], b.ids[i]));
    };
    if (size == 2) return Value::scalar(a.type, wedge(0, 1));
    return generate(a.type, a.shape,
                    [&](std::uint32_t k) { return wedge((k + 1) % 3, (k + 2) % 3); });
  });
}

Value outer_product(KernelBuilder& kernel, const Value& left, const Value& right) {
  require_vectors(left, right, "outer_product", false);
  const Shape shape = Shape::matrix(left.shape.rows, right.shape.rows);
  return binary(kernel, Binary::kMultiply,
                gather(left, shape, [&](std::uint32_t k) { return k / shape.columns; }),
                gather(right, shape, [&](std::uint32_t k) { return k % shape.columns; }));
}

Value norm_squared(KernelBuilder& kernel, const Value& value) {
  const Value flat = reshape(value, Shape::vector(value.shape.size()));
  return matmul(kernel, flat, flat);
}

}  // namespace taichi_like::detail
