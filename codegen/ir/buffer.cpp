#include "codegen/ir/buffer.h"

#include <utility>

namespace taichi_like::ir {

Buffer dense_field(Type type, std::vector<std::int64_t> shape, std::uint32_t components) {
  Buffer field;
  field.type = type;
  field.rank = static_cast<std::uint32_t>(shape.size());
  field.components = components;
  field.digits.resize(shape.size());
  std::int64_t stride = components;
  for (std::uint32_t axis = field.rank; axis-- > 0;) {
    field.digits[axis] = {.axis = axis, .divisor = 1, .extent = shape[axis], .stride = stride};
    stride *= shape[axis];
  }
  field.shape = std::move(shape);
  return field;
}

Buffer array(Type type, std::uint32_t rank, std::uint32_t rows, std::uint32_t columns) {
  Buffer array;
  array.kind = BufferKind::Array;
  array.type = type;
  array.rank = rank;
  array.components = rows * columns;
  array.columns = columns;
  return array;
}

std::int64_t span_of(const Buffer& field) {
  std::int64_t last = (field.components - 1) * field.component_stride;
  for (const Digit& digit : field.digits) {
    if (digit.extent == 0) return 0;
    last += (digit.extent - 1) * digit.stride;
  }
  return last + 1;
}

bool is_whole_quads(const Buffer& buffer) {
  if (buffer.type != Type::F32 || !buffer.aligned) return false;
  if (buffer.kind == BufferKind::Array)
    return !buffer.strided && !buffer.may_alias && buffer.components % 4 == 0;
  std::int64_t scalars = buffer.components;
  for (const Digit& digit : buffer.digits) scalars *= digit.extent;
  return buffer.kind == BufferKind::Field && buffer.component_stride == 1 &&
         scalars == span_of(buffer) && scalars % 4 == 0;
}

std::int64_t offset_of(const Buffer& field, const std::vector<std::int64_t>& index) {
  std::int64_t offset = 0;
  for (const Digit& digit : field.digits) {
    const std::int64_t origin = field.origin.empty() ? 0 : field.origin[digit.axis];
    offset += (index[digit.axis] - origin) / digit.divisor % digit.extent * digit.stride;
  }
  return offset;
}

bool is_left_out(const std::vector<std::int64_t>& slice, std::size_t axis) {
  for (std::size_t k = 0; k < slice.size(); k += 3) {
    if (std::cmp_equal(slice[k], axis)) return true;
  }
  return false;
}

}  // namespace taichi_like::ir
