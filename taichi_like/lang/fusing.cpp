#include "taichi_like/lang/fusing.h"

namespace taichi_like::detail {

using ir::Id;
using ir::Op;

bool fuses(const KernelBuilder& kernel, ir::Type type) {
  return kernel.fast_math() && (type == ir::Type::F32 || type == ir::Type::F64);
}

Id add_terms(KernelBuilder& kernel, Id left, Term left_term, Id right, Term right_term) {
  ir::Builder& ir = kernel.ir();
  const auto takes = [&](Term product, Term other) {
    return product.kind == Term::Kind::kProduct && !other.has_products() &&
           fuses(kernel, ir.type(left)) && ir.type(product.first) == ir.type(left);
  };
  if (takes(left_term, right_term)) return ir.fma(left_term.first, left_term.second, right);
  if (takes(right_term, left_term)) return ir.fma(right_term.first, right_term.second, left);
  return ir.binary(Op::Add, left, right);
}

Term term_of(Op op, Id left, Term left_term, Id right, Term right_term) {
  if (op == Op::Mul) return {Term::Kind::kProduct, left, right};
  const bool is_sum = op == Op::Add || op == Op::Sub;
  if (is_sum && left_term.has_products() && right_term.has_products())
    return {Term::Kind::kProducts};
  return {};
}

Value as_products(Value value) {
  value.terms.assign(value.ids.size(), {Term::Kind::kProducts});
  return value;
}

}  // namespace taichi_like::detail
