// What fast math changes in an expression. It looks only at how the expression is written, so the
// result has the same bits wherever the expression stands, and whatever is known of its operands.
#pragma once

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// Whether products of this type may be fused with additions.
bool fuses(const KernelBuilder& kernel, ir::Type type);

// left + right, for floats of one type. A product is fused with the addition, unless the other side
// is made of products too: terms that are equal and opposite must cancel.
ir::Id add_terms(KernelBuilder& kernel, ir::Id left, Term left_term, ir::Id right, Term right_term);

// What a later operation must know about `left op right`.
Term term_of(ir::Op op, ir::Id left, Term left_term, ir::Id right, Term right_term);

// The value, with each entry marked as made of products that are rounded.
Value as_products(Value value);

}  // namespace taichi_like::detail
