// Fuses adjacent parallel loops over the same range, if each iteration of the second depends only
// on the same iteration of the first. That saves a launch and a pass over memory.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// One index of an access: a loop's axis or a value from before the loop, plus a constant.
struct Term {
  Id axis;
  Id outer;
  std::int64_t offset;

  bool operator==(const Term&) const = default;
};
using Element = std::vector<Term>;

// How a loop uses one buffer.
struct Use {
  // Set if each iteration accesses one element, distinct from the others'.
  std::optional<Element> own;
  bool reads = false;
  bool writes = false;
};
using Usage = std::map<BufferId, Use>;

std::optional<Element> own_element(const Module& m, Id loop, Id access) {
  Element element;
  for (const Id index : m.access(access).indices) {
    const auto [root, offset] = peel(m, index);
    const bool inside = root != kNoId && m.contains(loop, root);
    if (inside && (m.op(root) != Op::Argument || m[root].ref != loop)) return std::nullopt;
    element.push_back(inside ? Term{root - loop - 1, kNoId, offset} : Term{kNoId, root, offset});
  }
  for (Id axis = 0; axis < m.rank(loop); ++axis) {
    if (std::ranges::count(element, axis, &Term::axis) == 0) return std::nullopt;
  }
  return element;
}

// Returns nothing if the loop must not be fused: its order is observable, or it would keep the
// other loop from being vectorised.
std::optional<Usage> usage_of(const Module& m, const Uses& uses, Id loop) {
  if (is_cooperative(m, loop)) return std::nullopt;
  Usage usage;
  for (Id id = loop; id < m[loop].ref; ++id) {
    const Op op = m.op(id);
    if (op == Op::Report || op == Op::Function) return std::nullopt;
    if (!is_access(op)) continue;
    if (m.buffer(m[id].ref).may_alias) return std::nullopt;
    const auto element = own_element(m, loop, id);
    Use& use = usage.try_emplace(m[id].ref, Use{element}).first->second;
    if (use.own != element) use.own.reset();
    use.reads |= op == Op::Load || (op == Op::Atomic && uses.any_result_used(id));
    use.writes |= op != Op::Load;
  }
  const auto may_carry_dependence = [](const auto& entry) {
    return entry.second.reads && entry.second.writes && !entry.second.own;
  };
  return std::ranges::any_of(usage, may_carry_dependence) ? std::nullopt : std::optional(usage);
}

class FuseLoops : public Rewriter {
 public:
  FuseLoops(const Module& module, const Costs& costs) : Rewriter(module), costs_(costs) {
    const Uses uses(in);
    for (Id id = 0; id < in.size(); id = in.next(id)) {
      if (in.op(id) == Op::Parallel) {
        place(id, usage_of(in, uses, id));
      } else if (!can_go_first(id)) {
        open_.clear();
      }
    }
  }

  bool has_work() const { return !fused_.empty(); }

 private:
  // Whether serial code between the loops can be hoisted above the open group.
  bool can_go_first(Id id) const {
    if (in.op(id) != Op::Load) return is_pure(in.op(id)) || in.op(id) == Op::Nop;
    const auto use = usage_.find(in[id].ref);
    return use == usage_.end() || !use->second.writes;
  }

  bool can_join(Id loop, const Usage& usage) const {
    if (open_.empty() || size_ + in[loop].ref - loop > costs_.max_fused_size ||
        in.block_size(loop) != in.block_size(open_.front()) ||
        !std::ranges::equal(in.operands(loop), in.operands(open_.front()))) {
      return false;
    }
    return std::ranges::all_of(usage, [&](const auto& entry) {
      const auto found = usage_.find(entry.first);
      if (found == usage_.end()) return true;
      const Use& earlier = found->second;
      const Use& later = entry.second;
      return (!earlier.writes && !later.writes) || (later.own && later.own == earlier.own);
    });
  }

  void place(Id loop, const std::optional<Usage>& usage) {
    if (!usage || !can_join(loop, *usage)) {
      open_.clear();
      usage_.clear();
      size_ = 0;
    }
    if (!usage) return;
    for (const auto& [buffer, use] : *usage) {
      Use& whole = usage_.try_emplace(buffer, use).first->second;
      if (whole.own != use.own) whole.own.reset();
      whole.writes |= use.writes;
    }
    size_ += in[loop].ref - loop;
    if (!open_.empty()) fused_[open_.back()].clear();
    open_.push_back(loop);
    if (open_.size() > 1) fused_[loop] = open_;
  }

  void rewrite(Id id) override {
    const auto group = fused_.find(id);
    if (group == fused_.end()) return copy(id);
    if (group->second.empty()) return;
    out.set_location(in[group->second.front()].location);
    const Id whole = out.begin_parallel(map(in.operands(id)), in.block_size(id));
    for (const Id loop : group->second) {
      bind_arguments(loop, whole, in.rank(loop));
      rewrite_range(in.first_region(loop));
    }
    out.end_loop();
  }

  const Costs& costs_;
  // What replaces each loop of a group: the whole group for its last loop, and nothing for others.
  std::map<Id, Values> fused_;
  Values open_;
  Usage usage_;  // of the open group
  Id size_ = 0;
};

}  // namespace

Module fuse_loops(const Module& module, const Costs& costs) {
  FuseLoops pass(module, costs);
  return pass.has_work() ? pass.run() : module;
}

}  // namespace taichi_like::codegen
