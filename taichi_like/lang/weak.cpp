#include "taichi_like/lang/weak.h"

#include "taichi_like/lang/arithmetic.h"

namespace taichi_like::detail {

using ir::Type;

Value weak(KernelBuilder& kernel, const Value& number) {
  if (!ir::is_float(number.type)) {
    Value integer = cast(kernel, number, kernel.default_integer());
    integer.is_untyped = true;
    return integer;
  }
  Value result = cast(kernel, number, kernel.default_float());
  if (result.type == Type::F32) result.wide = cast(kernel, number, Type::F64).ids;
  return result;
}

Value digits_of(KernelBuilder& kernel, const Value& value) {
  if (value.is_weak()) return {Type::F64, value.shape, value.wide};
  return cast(kernel, value, Type::F64);
}

ir::Values all_ids(const Value& value) {
  ir::Values ids = value.ids;
  ids.insert(ids.end(), value.wide.begin(), value.wide.end());
  return ids;
}

Value with_ids(const Value& like, ir::Ids ids) {
  const auto middle = ids.begin() + std::ssize(like.ids);
  return {like.type, like.shape, {ids.begin(), middle}, {}, {middle, ids.end()}};
}

}  // namespace taichi_like::detail
