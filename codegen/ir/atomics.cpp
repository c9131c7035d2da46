#include "codegen/ir/atomics.h"

namespace taichi_like::ir {

Id have_same_bits(Builder& out, Id left, Id right) {
  const Type type = out.type(left);
  if (!is_float(type)) return out.binary(Op::Eq, left, right);
  const Type bits = type == Type::F64 ? Type::U64 : type == Type::F32 ? Type::U32 : Type::U16;
  return out.binary(Op::Eq, out.bit_cast(bits, left), out.bit_cast(bits, right));
}

Values combined(Builder& out, Op combine, Ids old, Ids values) {
  if (combine == Op::Select)
    return {out.select(have_same_bits(out, old[0], values[1]), values[0], old[0])};
  Values results;
  for (std::size_t k = 0; k < old.size(); ++k)
    results.push_back(out.binary(combine, old[k], values[k]));
  return results;
}

}  // namespace taichi_like::ir
