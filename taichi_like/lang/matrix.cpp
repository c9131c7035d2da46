#include "taichi_like/lang/matrix.h"

#include <fmt/format.h>

#include <bit>
#include <limits>

#include "taichi_like/lang/errors.h"

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Type;

constexpr std::uint32_t kLargestCofactorMatrix = 4;

void require_vectors(const Value& left, const Value& right, std::string_view what, bool same_size) {
  if (left.shape.rank == 1 && right.shape.rank == 1 && (!same_size || left.shape == right.shape)) {
    return;
  }
  type_error(fmt::format("{} takes two vectors{}, not {} and {}", what,
                         same_size ? " of one size" : "", describe(left), describe(right)));
}

// The type for sums of products, which u1 cannot hold.
Type product_type(const KernelBuilder& kernel, Type left, Type right) {
  const Type type = promote(left, right);
  return type == Type::U1 ? kernel.default_integer() : type;
}

bool is_zero(KernelBuilder& kernel, const Value& value) {
  if (!value.shape.is_scalar()) return false;
  const auto known = kernel.ir().module().constant(value.at(0));
  return known && known->bits == 0;
}

Value plus_epsilon(KernelBuilder& kernel, const Value& value, const Value& epsilon) {
  if (is_zero(kernel, epsilon)) return cast(kernel, value, promote(value.type, epsilon.type));
  return binary(kernel, Binary::kAdd, value, epsilon);
}

// The determinant of the rows and columns in two bit sets. Value numbering shares the minors.
Id minor_of(ir::Builder& ir, const Value& matrix, unsigned rows, unsigned columns) {
  if (rows == 0) return ir.integer(matrix.type, 1);
  const int row = std::countr_zero(rows);
  if (std::has_single_bit(rows)) return matrix.at(row, std::countr_zero(columns));
  Id sum = ir::kNoId;
  bool subtract = false;
  for (unsigned left = columns; left != 0; left &= left - 1, subtract = !subtract) {
    const int column = std::countr_zero(left);
    const Id rest = minor_of(ir, matrix, rows & (rows - 1), columns & ~(1U << column));
    const Id term = ir.binary(Op::Mul, matrix.at(row, column), rest);
    sum = sum == ir::kNoId ? term : ir.binary(subtract ? Op::Sub : Op::Add, sum, term);
  }
  return sum;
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
  return {type, shape, concatenate(kernel, parts, type).ids};
}

Value concatenate(KernelBuilder& kernel, std::span<const Value> parts, Type type) {
  ir::Values ids;
  for (const Value& part : parts) {
    for (const Id id : part.ids) ids.push_back(kernel.ir().cast(type, id));
  }
  const Shape shape = Shape::vector(ids.size());
  return {type, shape, std::move(ids)};
}

Value reshape(const Value& value, Shape shape) {
  if (!value.shape.is_scalar() && value.shape.size() != shape.size()) {
    type_error(fmt::format("{} has {} entries, but {} are given", describe(shape), shape.size(),
                           value.shape.size()));
  }
  return generate(value.type, shape, [&](std::uint32_t k) { return value.at(k); });
}

Value diagonal(KernelBuilder& kernel, std::uint32_t size, const Value& scalar) {
  if (!scalar.shape.is_scalar()) {
    type_error(fmt::format("diag takes a scalar, not {}", describe(scalar)));
  }
  return generate(scalar.type, Shape::matrix(size, size), [&](std::uint32_t k) {
    return k % (size + 1) == 0 ? scalar.ids[0] : kernel.ir().integer(scalar.type, 0);
  });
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
                generate(matrix.type, Shape::vector(matrix.shape.rows),
                         [&](std::uint32_t k) { return matrix.at(k, k); }));
}

Value transpose(const Value& matrix) {
  if (matrix.shape.rank != 2) {
    type_error(
        fmt::format("transpose takes a matrix, not {}: for a vector's product with its "
                    "transpose, use outer_product or dot",
                    describe(matrix)));
  }
  const std::uint32_t rows = matrix.shape.rows;
  return generate(matrix.type, Shape::matrix(matrix.shape.columns, rows),
                  [&](std::uint32_t k) { return matrix.at(k % rows, k / rows); });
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
  const Type type = product_type(kernel, left.type, right.type);
  const Value a = cast(kernel, left, type);
  const Value b = cast(kernel, right, type);
  const Type sum_type = promote(type, least_sum);
  return generate(sum_type, shape, [&](std::uint32_t k) {
    Id sum = ir::kNoId;
    for (std::uint32_t d = 0; d < depth; ++d) {
      const Id term = ir.cast(
          sum_type, ir.binary(Op::Mul, a.ids[k / columns * depth + d], b.at(d, k % columns)));
      sum = d == 0 ? term : ir.binary(Op::Add, sum, term);
    }
    return sum;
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
  const Type type = product_type(kernel, left.type, right.type);
  const Value a = cast(kernel, left, type);
  const Value b = cast(kernel, right, type);
  const auto wedge = [&](std::uint32_t i, std::uint32_t j) {
    const Id forward = ir.binary(Op::Mul, a.ids[i], b.ids[j]);
    return ir.binary(Op::Sub, forward, ir.binary(Op::Mul, a.ids[j], b.ids[i]));
  };
  if (size == 2) return Value::scalar(type, wedge(0, 1));
  return generate(type, a.shape, [&](std::uint32_t k) { return wedge((k + 1) % 3, (k + 2) % 3); });
}

Value outer_product(KernelBuilder& kernel, const Value& left, const Value& right) {
  require_vectors(left, right, "outer_product", false);
  return matmul(kernel, reshape(left, Shape::matrix(left.shape.rows, 1)),
                reshape(right, Shape::matrix(1, right.shape.rows)));
}

Value norm_squared(KernelBuilder& kernel, const Value& value) {
  const Value flat = reshape(value, Shape::vector(value.shape.size()));
  return matmul(kernel, flat, flat);
}

Value norm(KernelBuilder& kernel, const Value& value, const Value& epsilon) {
  return unary(kernel, Unary::kSqrt, plus_epsilon(kernel, norm_squared(kernel, value), epsilon));
}

Value inverse_norm(KernelBuilder& kernel, const Value& value, const Value& epsilon) {
  return unary(kernel, Unary::kRsqrt, plus_epsilon(kernel, norm_squared(kernel, value), epsilon));
}

Value normalized(KernelBuilder& kernel, const Value& vector, const Value& epsilon) {
  if (vector.shape.rank != 1) {
    type_error(fmt::format("normalized takes a vector, not {}", describe(vector)));
  }
  const Value length =
      plus_epsilon(kernel, unary(kernel, Unary::kSqrt, norm_squared(kernel, vector)), epsilon);
  const Value scale = binary(kernel, Binary::kDivide, kernel.real(length.type, 1), length);
  return binary(kernel, Binary::kMultiply, scale, vector);
}

Value determinant(KernelBuilder& kernel, const Value& matrix) {
  require_square(matrix, "determinant", 1, kLargestCofactorMatrix);
  const Value a = cast(kernel, matrix, product_type(kernel, matrix.type, matrix.type));
  const unsigned all = (1U << a.shape.rows) - 1;
  return Value::scalar(a.type, minor_of(kernel.ir(), a, all, all));
}

Value inverse(KernelBuilder& kernel, const Value& matrix) {
  require_square(matrix, "inverse", 1, kLargestCofactorMatrix);
  ir::Builder& ir = kernel.ir();
  const Value a = as_float(kernel, matrix);
  const std::uint32_t size = a.shape.rows;
  const unsigned all = (1U << size) - 1;
  const Id whole = minor_of(ir, a, all, all);
  const Id scale = ir.binary(Op::Div, ir.real(a.type, 1), whole);
  return generate(a.type, a.shape, [&](std::uint32_t k) {
    const std::uint32_t row = k / size;
    const std::uint32_t column = k % size;
    const Id cofactor = minor_of(ir, a, all & ~(1U << column), all & ~(1U << row));
    return ir.binary(Op::Mul, cofactor, (row + column) % 2 ? ir.unary(Op::Neg, scale) : scale);
  });
}

}  // namespace taichi_like::detail
