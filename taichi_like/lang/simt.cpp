#include "taichi_like/lang/simt.h"

#include <fmt/format.h>

#include <utility>

#include "taichi_like/lang/errors.h"

namespace taichi_like::detail {

using ir::Type;

Value simt(KernelBuilder& kernel, ir::SimtKind kind, std::span<const Value> operands) {
  ir::Values words;
  for (const Value& operand : operands) {
    if (!operand.shape.is_scalar()) {
      type_error(fmt::format("threads exchange scalars, not {}: pass one entry at a time",
                             describe(operand)));
    }
    words.push_back(kernel.ir().bit_cast(Type::I32, operand.ids[0]));
  }
  const ir::Id id = kernel.ir().simt(kind, words);
  return info(kind).has_result ? Value::scalar(Type::I32, id) : kernel.integer(Type::I32, 0);
}

Grid shared_array(KernelBuilder& kernel, Type type, const std::vector<std::int64_t>& shape,
                  Shape element) {
  if (kernel.ir().at_top_level()) {
    syntax_error("a shared array belongs to one block of one loop: make it inside that loop");
  }
  ir::Buffer buffer = ir::dense_field(type, shape, element.size());
  buffer.kind = ir::BufferKind::Shared;
  buffer.aligned = true;
  buffer.name = "SharedArray";
  return {kernel.ir().add_buffer(std::move(buffer)), element};
}

}  // namespace taichi_like::detail
