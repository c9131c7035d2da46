// Makes an index out of range a reported failure, which ends its thread before the access.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class CheckBounds : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (is_access(op)) {
      const Access access = in.access(id);
      check_indices(access);
      check_component(access.component, in.buffer(access.buffer).components - access.count + 1);
    } else if (op == Op::Get || op == Op::Set || op == Op::Update) {
      check_component(in.operand(id, 1), in[in.operand(id, 0)].count);
    }
    copy(id);
  }

  // One unsigned comparison covers both ends of the range.
  Id is_outside(Id index, std::int64_t origin, Id extent) {
    const Id shifted =
        out.binary(Op::Sub, out.cast(Type::U64, index), out.integer(Type::U64, origin));
    return out.binary(Op::Le, out.cast(Type::U64, extent), shifted);
  }

  void fail_if(Id condition, std::vector<std::string> texts, Ids values) {
    if (out.module().integer(condition) == 0) return;
    out.begin_if(condition);
    out.report({.kind = Message::Kind::Failure, .texts = std::move(texts)}, values);
    out.end_if();
  }

  void check_indices(const Access& access) {
    const Buffer& buffer = in.buffer(access.buffer);
    if (buffer.rank == 0) return;
    Values shown = map(access.indices);
    Id outside = out.boolean(false);
    for (std::uint32_t axis = 0; axis < buffer.rank; ++axis) {
      shown.push_back(out.extent(access.buffer, axis));
      const std::int64_t origin = buffer.origin.empty() ? 0 : buffer.origin[axis];
      outside = out.binary(Op::Or, outside, is_outside(shown[axis], origin, shown.back()));
    }
    std::vector<std::string> texts(shown.size() + 1, ", ");
    const std::string_view kind = buffer.kind == BufferKind::Field ? "field" : "array";
    const std::string what = buffer.name.empty() ? fmt::format("the {}", kind)
                                                 : fmt::format("{} `{}`", kind, buffer.name);
    texts.front() = "index [";
    texts[buffer.rank] = fmt::format("] is out of range for {} of shape (", what);
    texts.back() = buffer.origin.empty()
                       ? ")"
                       : fmt::format(") with offset ({})", fmt::join(buffer.origin, ", "));
    fail_if(outside, std::move(texts), shown);
  }

  void check_component(Id index, std::uint32_t count) {
    const Id value = map(index);
    fail_if(is_outside(value, 0, out.integer(Type::U64, count)),
            {"entry ", fmt::format(" is out of range for a vector or matrix of {} entries", count)},
            {&value, 1});
  }
};

}  // namespace

Module check_bounds(const Module& module) { return CheckBounds(module).run(); }

}  // namespace taichi_like::codegen
