// Keeps an iteration's own element in a local while inner loops update it, as in `force[i] += ...`.
// Otherwise each inner iteration would load, transpose and store a vector field's element.
#include <algorithm>
#include <map>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/footprint.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::uint32_t kMaxComponents = 16;

class HoldElements : public Rewriter {
 public:
  explicit HoldElements(const Module& module) : Rewriter(module) {
    for (Id loop = 0; loop < in.size(); ++loop) {
      // A failure exits at once, and earlier stores must have reached memory by then.
      if (in.op(loop) != Op::Parallel || may_fail(in, loop) || is_cooperative(in, loop)) continue;
      const Footprint footprint(in, loop);
      for (const auto& [buffer, accesses] : footprint.accesses()) {
        if (is_stored_in_inner_loop(loop, accesses) && is_one_valid_element(loop, accesses) &&
            footprint.is_owned(accesses)) {
          held_[in[loop].ref].push_back(accesses.front());
        }
      }
    }
  }

  bool has_work() const { return !held_.empty(); }

 private:
  bool is_stored_in_inner_loop(Id parallel, Ids accesses) const {
    for (Id loop = parallel + 1; loop < in[parallel].ref; ++loop) {
      if (!is_loop(in.op(loop))) continue;
      const auto stores = [&](Id id) { return in.op(id) == Op::Store && in.contains(loop, id); };
      if (std::ranges::any_of(accesses, stores)) return true;
      loop = in[loop].ref;
    }
    return false;
  }

  bool is_one_valid_element(Id loop, Ids accesses) const {
    const Access first = in.access(accesses.front());
    return is_always_valid(in, loop, first) &&
           in.buffer(first.buffer).components <= kMaxComponents &&
           std::ranges::all_of(accesses, [&](Id id) {
             return in.op(id) != Op::Atomic &&
                    std::ranges::equal(in.access(id).indices, first.indices);
           });
  }

  Id number(std::size_t k) { return out.integer(Type::I32, static_cast<std::int64_t>(k)); }

  void rewrite_range(Range range) override {
    const auto held = held_.find(range.end);
    if (held == held_.end()) return Rewriter::rewrite_range(range);
    for (const Id id : held->second) {
      const Buffer& buffer = in.buffer(in[id].ref);
      const Values indices = map(in.access(id).indices);
      const Values values = out.load(in[id].ref, indices, number(0), buffer.components);
      const Id local = locals_[in[id].ref] = out.local(buffer.type, buffer.components);
      for (std::size_t k = 0; k < values.size(); ++k) out.set(local, number(k), values[k]);
    }
    Rewriter::rewrite_range(range);
    for (const Id id : held->second) {
      Values values(in.buffer(in[id].ref).components);
      for (std::size_t k = 0; k < values.size(); ++k)
        values[k] = out.get(locals_[in[id].ref], number(k));
      const Values indices = map(in.access(id).indices);
      out.store(in[id].ref, indices, number(0), values);
    }
    locals_.clear();
  }

  void rewrite(Id id) override {
    if (!is_access(in.op(id)) || !locals_.contains(in[id].ref)) return copy(id);
    const Access access = in.access(id);
    const Id first = out.cast(Type::I32, map(access.component));
    for (std::uint32_t k = 0; k < access.count; ++k) {
      const Id component = out.binary(Op::Add, first, number(k));
      if (in.op(id) == Op::Load) {
        bind(in.result(id, k), out.get(locals_[access.buffer], component));
      } else {
        out.set(locals_[access.buffer], component, map(access.values[k]));
      }
    }
  }

  std::map<Id, Values> held_;  // one access to each such element, by its loop's Yield
  std::map<BufferId, Id> locals_;
};

}  // namespace

Module hold_elements(const Module& module) {
  HoldElements pass(module);
  return pass.has_work() ? drop_dead_code(promote_locals(pass.run())) : module;
}

}  // namespace taichi_like::codegen
