#include "codegen/analysis/index_tests.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

namespace taichi_like::codegen {

using namespace ir;

namespace {

// Adds the values that only a launch knows to `shown`, which starts with the indices.
Message out_of_range(Builder& out, BufferId id, Values& shown) {
  const Buffer& buffer = out.module().buffer(id);
  std::vector<std::string> texts(shown.size() + 1, ", ");
  const std::string_view kind = buffer.kind == BufferKind::Field ? "field" : "array";
  std::string what = fmt::format("{} `{}`", kind, buffer.name);
  if (buffer.name.empty() || buffer.name == kind) what = fmt::format("the {}", kind);
  if (buffer.name.starts_with("a ")) what = buffer.name;  // a description
  texts.front() = "index [";
  texts.back() =
      fmt::format("] is out of range for {} of shape ({}", what, fmt::join(buffer.shape, ", "));
  for (std::uint32_t axis = 0; buffer.shape.empty() && axis < buffer.rank; ++axis) {
    shown.push_back(out.extent(id, axis));
    texts.emplace_back(axis + 1 < buffer.rank ? ", " : "");
  }
  texts.back() += buffer.origin.empty()
                      ? ")"
                      : fmt::format(") with offset ({})", fmt::join(buffer.origin, ", "));
  return {.kind = Message::Kind::Failure, .texts = std::move(texts)};
}

}  // namespace

std::int64_t origin_of(const Buffer& buffer, std::uint32_t axis) {
  return buffer.origin.empty() ? 0 : buffer.origin[axis];
}

Id is_on_axis(Builder& out, BufferId buffer, std::uint32_t axis, Id index, Ends ends,
              std::int64_t reach) {
  if (ends == Ends::kNeither) return out.boolean(true);
  const std::int64_t origin = origin_of(out.module().buffer(buffer), axis);
  const Id length = out.extent(buffer, axis);
  const Type given = out.type(index);
  const bool is_narrow =
      bit_width(given) <= 32 && out.type(length) == Type::I32 &&
      (origin == 0 ||
       (given != Type::U32 && std::in_range<std::int32_t>(origin) &&
        std::in_range<std::int32_t>(origin + out.module().integer(length).value_or(0))));
  const Type type = is_narrow ? Type::I32 : Type::I64;
  const Id first = out.integer(type, origin);
  Id extent = out.cast(type, length);
  // split_interiors understands a signed comparison.
  if (ends == Ends::kLow && given == type) return out.binary(Op::Le, first, index);
  if (ends == Ends::kHigh && given == type)
    return out.binary(Op::Lt, index, out.binary(Op::Add, extent, first));
  if (reach != 0) {
    extent = out.binary(Op::Max, out.binary(Op::Sub, extent, out.integer(type, reach)),
                        out.integer(type, 0));
  }
  // One unsigned comparison covers both ends.
  const Type bits = is_narrow ? Type::U32 : Type::U64;
  const Id distance = out.cast(bits, out.binary(Op::Sub, out.cast(type, index), first));
  return out.binary(Op::Lt, distance, out.cast(bits, extent));
}

Id is_inside(Builder& out, BufferId buffer, Ids indices) {
  Id inside = out.boolean(true);
  for (std::uint32_t axis = 0; axis < indices.size(); ++axis)
    inside = out.binary(Op::And, inside, is_on_axis(out, buffer, axis, indices[axis]));
  return inside;
}

void report_out_of_range(Builder& out, BufferId buffer, Ids indices) {
  Values shown(indices.begin(), indices.end());
  Message message = out_of_range(out, buffer, shown);
  out.report(std::move(message), shown);
}

void check_write(Builder& out, BufferId buffer, Ids indices, Id inside) {
  if (out.module().buffer(buffer).forgiving || out.module().integer(inside) == 1) return;
  Values shown(indices.begin(), indices.end());
  Message message = out_of_range(out, buffer, shown);
  message.texts.back() += ", so nothing was written there: clamp the index, or test it first";
  out.check(inside, std::move(message), shown);
}

}  // namespace taichi_like::codegen
