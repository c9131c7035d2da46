#include "taichi_like/lang/value.h"

#include <fmt/format.h>

#include "taichi_like/lang/errors.h"

namespace taichi_like::detail {

Shape Shape::matrix(std::uint32_t rows, std::uint32_t columns) {
  const Shape shape{2, rows, columns};
  if (std::uint64_t{rows} * columns > kMostEntries) {
    type_error(
        fmt::format("{} has more than {} entries: use a field", describe(shape), kMostEntries));
  }
  return shape;
}

Value Value::entry(std::size_t k) const {
  return gather(*this, {}, [k](std::uint32_t) { return k; });
}

Value rounded(Value value) {
  value.terms.clear();
  value.is_literal = false;
  return value;
}

ir::Values entries_of(std::span<const Value> values) {
  ir::Values ids;
  for (const Value& value : values) ids.insert(ids.end(), value.ids.begin(), value.ids.end());
  return ids;
}

std::string describe(Shape shape) {
  if (shape.rank == 0) return "a scalar";
  if (shape.rank == 1) return fmt::format("a vector of {}", shape.rows);
  return fmt::format("a {}x{} matrix", shape.rows, shape.columns);
}

std::string describe(const Value& value) {
  const auto type = ir::name(value.type);
  if (value.shape.rank == 0) return std::string(type);
  if (value.shape.rank == 1) return fmt::format("vector({}, {})", value.shape.rows, type);
  return fmt::format("matrix({}, {}, {})", value.shape.rows, value.shape.columns, type);
}

ir::Type promote(ir::Type left, ir::Type right) {
  if (ir::is_float(left) != ir::is_float(right)) return ir::is_float(left) ? left : right;
  if (ir::bit_width(left) != ir::bit_width(right)) {
    return ir::bit_width(left) > ir::bit_width(right) ? left : right;
  }
  return ir::is_signed(left) ? right : left;
}

Shape broadcast(Shape left, Shape right, std::string_view what) {
  if (left.is_scalar()) return right;
  if (right.is_scalar() || left == right) return left;
  type_error(fmt::format("{} cannot combine {} with {}: give them one shape, or make one a scalar",
                         what, describe(left), describe(right)));
}

}  // namespace taichi_like::detail
