#include "taichi_like/lang/func_derivatives.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "codegen/autodiff/jacobian.h"
#include "codegen/autodiff/marks.h"
#include "codegen/autodiff/normalise.h"
#include "taichi_like/lang/arithmetic.h"

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::kNoId;
using ir::Op;
using ir::Type;

// The first instruction of the innermost running with_constant_writes(). It can be thread-local
// because a thread builds one kernel at a time.
Id& constant_from() {
  thread_local Id begin = kNoId;
  return begin;
}

// Copies `x` to fresh IR values, so that the func's other uses of the original count as constants.
Value independent(ir::Builder& ir, const Value& x) {
  const Id local = ir.local(x.type, x.shape.size());
  return generate(x.type, x.shape, [&](std::uint32_t k) {
    ir.set(local, ir.integer(Type::I32, k), x.ids[k]);
    return ir.get(local, ir.integer(Type::I32, k));
  });
}

// The Jacobian of `backward`, which is linear, and so is the transposed Jacobian of the func.
ir::Values transposed_jacobian(ir::Builder& ir, const Value& result,
                               const std::function<std::vector<Value>(const Value&)>& backward,
                               std::string_view what) {
  const Id zero = ir.real(result.type, 0);
  const Value seed =
      independent(ir, generate(result.type, result.shape, [&](std::uint32_t) { return zero; }));
  const Id begin = ir.module().size();
  ir::Values gradients = entries_of(backward(seed));
  if (gradients.empty()) return {};
  for (Id& entry : gradients) entry = ir.cast(result.type, entry);
  const std::string name = fmt::format("the backward func of {}", what);
  codegen::require_repeatable(ir.module(), begin, name);
  const codegen::Excerpt excerpt = codegen::take_excerpt(ir, begin, seed.ids, gradients);
  if (!codegen::is_linear(excerpt)) {
    codegen::refuse_derivative(
        ir.signature(), ir.location(),
        fmt::format("{} is not linear in the gradient that it is given. Each term of what it "
                    "returns must have that gradient as one factor. Clip gradients outside the "
                    "kernel.",
                    name));
  }
  return codegen::append_jacobian(ir, excerpt, seed.ids);
}

}  // namespace

Value jacobian(KernelBuilder& kernel, const Value& x, const Mapping& function,
               std::string_view what) {
  ir::Builder& ir = kernel.ir();
  const Value input = independent(ir, x);
  const Id begin = ir.module().size();
  Value output = function(input);
  output = cast(kernel, output, promote(output.type, x.type));
  codegen::require_repeatable(ir.module(), begin, what);
  const codegen::Excerpt excerpt = codegen::take_excerpt(ir, begin, input.ids, output.ids);
  ir::Values entries = codegen::append_jacobian(ir, excerpt, input.ids);
  std::ranges::replace(entries, kNoId, ir.real(output.type, 0));
  return {output.type, Shape::matrix(output.shape.size(), x.shape.size()), std::move(entries)};
}

Value with_gradient(KernelBuilder& kernel, std::span<const Value> arguments,
                    const std::function<Value(const std::vector<Value>&)>& forward,
                    const std::function<std::vector<Value>(const Value&)>& backward,
                    std::string_view what) {
  ir::Builder& ir = kernel.ir();
  std::vector<Value> held(arguments.begin(), arguments.end());
  for (Value& argument : held) {
    argument.terms.clear();
    for (Id& entry : argument.ids) entry = codegen::hold(ir, entry);
  }
  const Id begin = ir.module().size();
  Value result = forward(held);
  codegen::require_repeatable(ir.module(), begin, what);
  if (!ir::is_float(result.type)) return result;

  const ir::Values slopes = transposed_jacobian(ir, result, backward, what);
  const ir::Values inputs = entries_of(arguments);
  return generate(result.type, result.shape, [&](std::uint32_t k) {
    // Start from the result itself, which carries the derivatives of whatever the func loads.
    Id change = result.ids[k];
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      const Id slope = slopes.at((input * result.shape.size()) + k);
      if (slope == kNoId) continue;
      const Id term =
          ir.binary(Op::Mul, codegen::hold(ir, slope), ir.cast(result.type, inputs[input]));
      change = ir.binary(Op::Add, change, term);
    }
    return ir.tangent(result.ids[k], result.ids[k], change);
  });
}

Value detached(KernelBuilder& kernel, Value value) {
  if (!ir::is_float(value.type)) return value;
  value.terms.clear();
  for (Id& entry : value.ids) entry = kernel.ir().detach(entry);
  for (Id& entry : value.wide) entry = kernel.ir().detach(entry);
  return value;
}

void with_constant_writes(KernelBuilder& kernel, const std::function<void()>& body) {
  const Id outer = std::exchange(constant_from(), kernel.ir().module().size());
  try {
    body();
  } catch (...) {
    constant_from() = outer;
    throw;
  }
  constant_from() = outer;
}

Value as_written(KernelBuilder& kernel, Id local, const Value& value) {
  const Id begin = constant_from();
  const bool escapes = begin != kNoId && (local == kNoId || local < begin);
  return escapes ? detached(kernel, value) : value;
}

}  // namespace taichi_like::detail
