#include "codegen/passes/canonical/locals_to_buffers.h"

#include <array>
#include <map>

#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class LocalsToBuffers : public Rewriter {
 public:
  LocalsToBuffers(const Module& module, const Values& locals, const AddBuffer& add_buffer)
      : Rewriter(module) {
    for (const Id local : locals) {
      if (!buffers_.contains(local))
        buffers_[local] = add_buffer(out.signature(), in.type(local), in[local].count);
    }
  }

 private:
  void clear(Id local, BufferId buffer) {
    constexpr std::uint32_t kMaxUnrolled = 16;
    const Id zero = out.integer(in.type(local), 0);
    const std::uint32_t count = in[local].count;
    const Id first = out.integer(Type::I32, 0);
    if (count <= kMaxUnrolled) return out.store(buffer, {}, first, Values(count, zero));
    const Id loop = out.begin_for(std::array{first, out.integer(Type::I32, count)});
    out.store(buffer, {}, Module::argument(loop, 0), {&zero, 1});
    out.end_loop();
  }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    const bool accesses = op == Op::Get || op == Op::Set || op == Op::Update;
    const auto found = buffers_.find(accesses ? in.operand(id, 0) : id);
    if (found == buffers_.end()) return copy(id);
    const auto [local, buffer] = *found;
    if (op == Op::Local) return clear(id, buffer);

    // A bad index must not reach the memory of other values.
    const Id wanted = out.cast(Type::U32, map(in.operand(id, 1)));
    const Id last = out.integer(Type::U32, in[local].count - 1);
    const Id index = out.cast(Type::I32, out.binary(Op::Min, wanted, last));
    if (op == Op::Get) return bind(id, out.load(buffer, {}, index, 1).front());
    const Id value = map(in.operand(id, 2));
    if (op == Op::Set) return out.store(buffer, {}, index, {&value, 1});
    bind(id, out.atomic(in[id].combine, buffer, {}, index, {&value, 1}).front());
  }

  std::map<Id, BufferId> buffers_;
};

}  // namespace

Module locals_to_buffers(const Module& module, const Values& locals, const AddBuffer& add_buffer) {
  return locals.empty() ? module : LocalsToBuffers(module, locals, add_buffer).run();
}

}  // namespace taichi_like::codegen
