#include "taichi_like/lang/overflow.h"

#include <fmt/format.h>

#include "taichi_like/lang/messages.h"

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Type;

Id is_negative(ir::Builder& ir, Id value) {
  return ir.binary(Op::Lt, value, ir.integer(ir.type(value), 0));
}

// Whether a + b wrapped to `sum`.
Id sum_wrapped(ir::Builder& ir, Id a, Id b, Id sum) {
  if (!ir::is_signed(ir.type(a))) return ir.binary(Op::Lt, sum, a);
  const Id first_changed = ir.binary(Op::Xor, a, sum);
  return is_negative(ir, ir.binary(Op::And, first_changed, ir.binary(Op::Xor, b, sum)));
}

Id product_wrapped(ir::Builder& ir, Id a, Id b, Id product) {
  const Type type = ir.type(a);
  if (ir::bit_width(type) < 64) {
    const Id wide_a = ir.cast(Type::I64, a);
    const Id exact = ir.binary(Op::Mul, wide_a, ir.cast(Type::I64, b));
    return ir.binary(Op::Ne, exact, ir.cast(Type::I64, product));
  }
  const Id differs = ir.binary(Op::Ne, ir.binary(Op::Div, product, a), b);
  const Id wrapped = ir.binary(Op::And, ir.cast(Type::U1, a), differs);
  if (!ir::is_signed(type)) return wrapped;
  // The division test misses -1 times the lowest value, because that quotient overflows too.
  const Id all_negative = is_negative(ir, ir.binary(Op::And, ir.binary(Op::And, a, b), product));
  return ir.binary(Op::Or, wrapped, all_negative);
}

Id shift_wrapped(ir::Builder& ir, Id value, Id count, Id shifted) {
  const Id loses_bits = ir.binary(Op::Ne, ir.binary(Op::Shr, shifted, count), value);
  const Id width = ir.integer(Type::U64, ir::bit_width(ir.type(value)));
  const Id is_too_far = ir.binary(Op::Le, width, ir.cast(Type::U64, count));
  return ir.binary(Op::Or, loses_bits, ir.binary(Op::And, is_too_far, ir.cast(Type::U1, value)));
}

std::string where(KernelBuilder& kernel) {
  const ir::Location location = kernel.ir().location();
  const ir::Signature& signature = kernel.ir().signature();
  if (location.line == 0) return fmt::format("kernel `{}`\n", signature.name);
  const ir::Frame& frame = signature.frames.at(location.frame);
  const std::string& source = kernel.quoted_source();
  return fmt::format("File \"{}\", line {}, in {}{}{}\n", frame.file, location.line, frame.function,
                     source.empty() ? "" : ":\n    ", source);
}

}  // namespace

void report_overflow(KernelBuilder& kernel, Op op, Id left, Id right, Id result) {
  ir::Builder& ir = kernel.ir();
  if (ir::is_float(ir.type(left)) || ir.type(left) == Type::U1) return;
  const auto report_if = [&](Id wrapped, std::string_view what) {
    if (ir.module().integer(wrapped) == 0) return;
    ir.begin_if(wrapped);
    print(kernel, {fmt::format("{} overflow detected in {}", what, where(kernel))});
    ir.end_if();
  };
  if (op == Op::Add) report_if(sum_wrapped(ir, left, right, result), "Addition");
  if (op == Op::Sub) report_if(sum_wrapped(ir, result, right, left), "Subtraction");
  if (op == Op::Mul) report_if(product_wrapped(ir, left, right, result), "Multiplication");
  if (op == Op::Shl) report_if(shift_wrapped(ir, left, right, result), "Shift left");
}

}  // namespace taichi_like::detail
