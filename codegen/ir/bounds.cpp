#include "codegen/ir/bounds.h"

#include <algorithm>

namespace taichi_like::ir {
namespace {

using Bound = std::optional<std::int64_t>;

constexpr int kMaxDepth = 8;

Bound small(Bound value) { return value >= 0 && value < kSmallSpan ? value : std::nullopt; }

Bound bound_of_index(const Module& m, Id index) {
  const Id loop = m[index].ref;
  const std::size_t axis = index - loop - 1;
  if (axis >= m.rank(loop) || !small(m.integer(m.operand(loop, 2 * axis)))) return std::nullopt;
  const Bound end = small(m.integer(m.operand(loop, (2 * axis) + 1)));
  return end ? small(*end - 1) : std::nullopt;
}

Bound bound_of(const Module& m, Id id, int depth) {
  const Op op = m.op(id);
  if (op == Op::Const) return small(m.integer(id));
  if (op == Op::Argument) return bound_of_index(m, id);
  if (op == Op::Mod && m.integer(m.operand(id, 1)) > 0)
    return small(m.integer(m.operand(id, 1)).value_or(0) - 1);
  if (depth == kMaxDepth || (op != Op::Add && op != Op::Mul && op != Op::Div && op != Op::Rem)) {
    return std::nullopt;
  }
  const Bound a = bound_of(m, m.operand(id, 0), depth + 1);
  const Bound b = a ? bound_of(m, m.operand(id, 1), depth + 1) : std::nullopt;
  if (!b) return std::nullopt;
  if (op == Op::Add || op == Op::Mul) return small(op == Op::Add ? *a + *b : *a * *b);
  if (!m.constant(m.operand(id, 1)) || *b == 0) return std::nullopt;
  return op == Op::Div ? *a / *b : std::min(*a, *b - 1);
}

}  // namespace

std::optional<std::int64_t> upper_bound(const Module& m, Id value) {
  return m.type(value) == Type::I32 || m.type(value) == Type::I64 ? bound_of(m, value, 0)
                                                                  : std::nullopt;
}

std::optional<TwoDigits> as_two_digits(const Module& m, Id value) {
  if (m.op(value) != Op::Add || !upper_bound(m, value)) return std::nullopt;
  for (const std::size_t side : {0, 1}) {
    const Id product = m.operand(value, side);
    const Id low = m.operand(value, 1 - side);
    if (m.op(product) != Op::Mul) continue;
    const Bound radix = m.integer(m.operand(product, 1));
    if (radix && upper_bound(m, low).value_or(*radix) < *radix) {
      return TwoDigits{m.operand(product, 0), *radix, low};
    }
  }
  return std::nullopt;
}

}  // namespace taichi_like::ir
