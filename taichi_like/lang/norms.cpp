#include "taichi_like/lang/norms.h"

#include <fmt/format.h>

#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "taichi_like/core/context.h"
#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/square.h"
#include "taichi_like/lang/weak.h"

namespace taichi_like::detail {
namespace {

using ir::Op;
using ir::Type;

struct Operands {
  Type result;
  std::vector<Real> entries;
  Real epsilon;
  bool has_epsilon;
};

// Converts the operands to the result's type, or to f32 if that is f16.
Operands admit(KernelBuilder& kernel, const Value& value, const Value& epsilon) {
  if (value.ids.empty() || !epsilon.shape.is_scalar()) {
    type_error(fmt::format("a length takes some entries and a scalar epsilon, not {} and {}",
                           describe(value.shape), describe(epsilon.shape)));
  }
  ir::Builder& ir = kernel.ir();
  const Type given = promote(value.type, epsilon.type);
  const Type result = ir::is_float(given) ? given : kernel.default_float();
  const Type working = promote(result, Type::F32);
  const Real added{&ir, cast(kernel, epsilon, working).ids[0]};
  Operands operands{result, {}, added, added.id != added.like(0).id};
  for (const ir::Id id : cast(kernel, value, working).ids) operands.entries.push_back({&ir, id});
  return operands;
}

Real sum_of_squares(std::span<const Real> entries, std::optional<Real> start = {}) {
  Real sum = start ? multiply_add(entries[0], entries[0], *start) : entries[0] * entries[0];
  for (const Real entry : entries.subspan(1)) sum = multiply_add(entry, entry, sum);
  return sum;
}

Value root_of_squares(KernelBuilder& kernel, Unary root, const Value& value, const Value& epsilon) {
  const auto compute = [&](const Value& v, const Value& e) {
    const Operands x = admit(kernel, v, e);
    const Real sum =
        sum_of_squares(x.entries, x.has_epsilon ? std::optional(x.epsilon) : std::nullopt);
    const Value length = unary(kernel, root, Value::scalar(kernel.ir().type(sum.id), sum.id));
    return length.type == x.result ? length : cast(kernel, length, x.result);
  };
  return weakly(kernel, compute, value, epsilon);
}

// Divides the entries by the length. Multiplying by a rounded reciprocal could exceed 1, or miss 1
// for a vector along an axis. GPUs divide slowly, so there the reciprocal is split into a high and
// a low part.
ir::Values over_length(const KernelBuilder& kernel, const Operands& x, Real squares, Real length) {
  ir::Values unit;
  if (kernel.context()->cpu() || x.has_epsilon || x.result != Type::F32 || !kernel.fast_math()) {
    for (const Real entry : x.entries) unit.push_back((entry / length).id);
    return unit;
  }
  const Real high = rsqrt(squares);
  const Real low = high * multiply_add(-length, high, high.like(1));
  for (const Real entry : x.entries) unit.push_back(multiply_add(entry, high, entry * low).id);
  return unit;
}

// Returns `usual`, unless the squares overflowed or underflowed. Then it rescales and recomputes.
ir::Values in_any_units(const Operands& x, Real squares, const ir::Values& usual) {
  ir::Builder& ir = *squares.ir;
  const bool is_f64 = ir.type(squares.id) == Type::F64;
  const Real is_tiny = squares < (is_f64 ? 0x1p-900 : 0x1p-100);
  const Real is_vast = squares.apply(Op::Eq, squares.like(std::numeric_limits<double>::infinity()));
  ir.begin_if(is_tiny.apply(Op::Or, is_vast).id);
  const Real scale = where(is_tiny, squares.like(is_f64 ? 0x1p700 : 0x1p90),
                           squares.like(is_f64 ? 0x1p-600 : 0x1p-70));
  std::vector<Real> scaled = x.entries;
  for (Real& entry : scaled) entry = entry * scale;
  Real length = sqrt(sum_of_squares(scaled));
  if (x.has_epsilon) length = multiply_add(x.epsilon, scale, length);
  ir::Values extreme;
  for (const Real entry : scaled) extreme.push_back((entry / length).id);
  return ir.end_if(extreme, usual);
}

}  // namespace

Value norm(KernelBuilder& kernel, const Value& value, const Value& epsilon) {
  Value length = root_of_squares(kernel, Unary::kSqrt, value, epsilon);
  // Make the derivative at zero 0, as for abs. That of the square root would give a NaN.
  ir::Builder& ir = kernel.ir();
  for (ir::Id& root : length.ids) {
    if (ir.module().constant(root)) continue;
    const ir::Id zero = ir.real(length.type, 0);
    root = ir.tangent(root, root, ir.select(ir.binary(ir::Op::Eq, root, zero), zero, root));
  }
  return length;
}

Value inverse_norm(KernelBuilder& kernel, const Value& value, const Value& epsilon) {
  return root_of_squares(kernel, Unary::kRsqrt, value, epsilon);
}

Value normalized(KernelBuilder& kernel, const Value& vector, const Value& epsilon) {
  if (vector.shape.rank != 1) {
    type_error(fmt::format("normalized takes a vector, not {}", describe(vector)));
  }
  ir::Builder& ir = kernel.ir();
  const auto compute = [&](const Value& v, const Value& e) {
    const Operands x = admit(kernel, v, e);
    const Real squares = sum_of_squares(x.entries);
    const Real length = x.has_epsilon ? sqrt(squares) + x.epsilon : sqrt(squares);
    const ir::Values unit = in_any_units(x, squares, over_length(kernel, x, squares, length));
    return generate(x.result, v.shape, [&](std::uint32_t k) {
      return ir.cast(x.result, ir.tangent(unit[k], unit[k], (x.entries[k] / length).id));
    });
  };
  return weakly(kernel, compute, vector, epsilon);
}

}  // namespace taichi_like::detail
