// Decides which multiplications fast math fuses with additions. The choice depends only on how an
// expression is written, so it gives the same bits in any loop, and for any known operands.
#pragma once

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// Whether products of this type may be fused with additions.
bool fuses(const KernelBuilder& kernel, ir::Type type);

// left + right, for floats of one type. A product is fused with the addition, unless the other side
// consists of products too, because equal and opposite products must cancel exactly.
ir::Id add_terms(KernelBuilder& kernel, ir::Id left, Term left_term, ir::Id right, Term right_term);

// The Term that describes the result of `left op right`.
Term term_of(ir::Op op, ir::Id left, Term left_term, ir::Id right, Term right_term);

// Marks each entry as kProducts, so that a product which is added to it is not fused.
Value as_products(Value value);

}  // namespace taichi_like::detail
