// Moves to scratch memory the top-level locals that threads must share: those that a parallel loop
// writes, and those that live in memory anyway and so must outlast their task.
#include <array>
#include <map>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class ShareLocals : public Rewriter {
 public:
  explicit ShareLocals(const Module& module) : Rewriter(module) {
    const std::vector<bool> in_memory = locals_in_memory(in);
    Values tables;
    for (Id id = 0; id < in.size(); id = in.next(id)) {
      if (in_memory[id]) tables.push_back(id);
      if (in.op(id) != Op::Parallel) continue;
      for (const Id table : tables) share(table);
      for (Id inner = id; inner < in[id].ref; ++inner) {
        const bool writes = in.op(inner) == Op::Set || in.op(inner) == Op::Update;
        if (writes && in.operand(inner, 0) < id) share(in.operand(inner, 0));
      }
    }
  }

  bool has_work() const { return !shared_.empty(); }

 private:
  void share(Id local) {
    if (shared_.contains(local)) return;
    shared_[local] = add_scratch(out.signature(), in.type(local), in[local].count);
  }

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
    const auto found = shared_.find(accesses ? in.operand(id, 0) : id);
    if (found == shared_.end()) return copy(id);
    const auto [local, buffer] = *found;
    if (op == Op::Local) return clear(id, buffer);

    // A bad index must not reach the scratch memory of other values.
    const Id wanted = out.cast(Type::U32, map(in.operand(id, 1)));
    const Id last = out.integer(Type::U32, in[local].count - 1);
    const Id index = out.cast(Type::I32, out.binary(Op::Min, wanted, last));
    if (op == Op::Get) return bind(id, out.load(buffer, {}, index, 1).front());
    const Id value = map(in.operand(id, 2));
    if (op == Op::Set) return out.store(buffer, {}, index, {&value, 1});
    bind(id, out.atomic(in[id].combine, buffer, {}, index, {&value, 1}).front());
  }

  std::map<Id, BufferId> shared_;
};

}  // namespace

Module share_locals(const Module& module) {
  ShareLocals pass(module);
  return pass.has_work() ? pass.run() : module;
}

}  // namespace taichi_like::codegen
