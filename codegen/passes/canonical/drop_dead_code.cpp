// Removes what no store, atomic, check or report depends on: values, results, carried values,
// unused components of loads, and whole regions. It expects a module with no exits.
#include <algorithm>
#include <map>

#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class Liveness {
 public:
  explicit Liveness(const Module& module) : m_(module), live_(module.size()) {
    Values open{kNoId};
    for (Id id = 0; id < m_.size(); ++id) {
      const Op op = m_.op(id);
      parent_.push_back(open.back());
      if (is_region(op)) open.push_back(id);
      if (op == Op::Yield && m_[open.back()].ref == id) open.pop_back();
      if (op == Op::Set) sets_.emplace(m_.operand(id, 0), id);
      if (op == Op::Simt || op == Op::Check) mark(id);
      if (op == Op::Store || op == Op::Atomic || op == Op::Report) mark(id);
      if (op == Op::Call && !m_.call_traits(id).is_pure) mark(id);
    }
    while (!pending_.empty()) {
      const Id id = pending_.back();
      pending_.pop_back();
      follow(id);
    }
  }

  bool operator()(Id id) const { return live_[id]; }

 private:
  void mark(Id id) {
    if (id == kNoId || live_[id] || is_ambient(m_.op(id))) return;
    live_[id] = true;
    pending_.push_back(id);
  }

  void follow(Id id) {
    const Instruction& at = m_[id];
    mark(parent_[id]);
    if (at.op == Op::Result) return follow_result(at.ref, id - m_.result(at.ref, 0));
    if (at.op == Op::Argument) {
      const std::size_t k = id - at.ref - 1;
      if (k < m_.rank(at.ref) || m_.op(at.ref) == Op::Function) return;
      mark(m_.inits(at.ref)[k - m_.rank(at.ref)]);
      return mark(m_.operand(m_[at.ref].ref, k - m_.rank(at.ref)));
    }
    if (at.op == Op::Function)
      std::ranges::for_each(m_.operands(at.ref), [&](Id result) { mark(result); });
    if (at.op == Op::While) mark(m_.operand(m_.first_region(id).end, 0));
    for (auto [set, end] = sets_.equal_range(id); set != end; ++set) mark(set->second);
    const std::size_t inits = is_loop(at.op) ? at.count : 0;
    for (const Id operand : m_.operands(id).first(at.operand_count - inits)) mark(operand);
  }

  void follow_result(Id owner, std::size_t k) {
    mark(owner);
    const Op op = m_.op(owner);
    if (op == Op::For) mark(Module::argument(owner, m_.rank(owner) + k));
    if (op == Op::While) mark(m_.operand(m_.first_region(owner).end, k + 1));
    if (op != Op::If) return;
    mark(m_.operand(m_.first_region(owner).end, k));
    mark(m_.operand(m_[owner].ref, k));
  }

  const Module& m_;
  std::vector<bool> live_;
  Values parent_;
  Values pending_;
  std::multimap<Id, Id> sets_;  // by local
};

class DropDeadCode : public Rewriter {
 public:
  explicit DropDeadCode(const Module& module) : Rewriter(module), live_(module) {}

  // Rewriting costs several times as much as this test. Serial loops and ifs may simplify too.
  bool has_work() const {
    for (Id id = 0; id < in.size(); ++id) {
      const Op op = in.op(id);
      if (op == Op::For || (op == Op::If && in.constant(in.operand(id, 0)))) return true;
      const bool stays = is_ambient(op) || op == Op::Yield ||
                         (op == Op::Argument && in.op(in[id].ref) == Op::Parallel);
      if (!stays && !live_(id)) return true;
    }
    return false;
  }

 private:
  using Slots = std::vector<std::size_t>;

  void rewrite(Id id) override {
    if (!live_(id)) return;
    const Op op = in.op(id);
    if (op == Op::If) return rewrite_if(id);
    if (op == Op::For || op == Op::While) return rewrite_loop(id);
    if (op == Op::Load && in.constant(in.access(id).component)) return narrow_load(id);
    copy(id);
  }

  Slots live_slots(Id id) const {
    Slots slots;
    for (std::size_t k = 0; k < in[id].count; ++k) {
      const bool carried = is_loop(in.op(id)) && live_(Module::argument(id, in.rank(id) + k));
      if (carried || live_(in.result(id, k))) slots.push_back(k);
    }
    return slots;
  }

  // Maps the chosen slots of `values`. Slot k becomes zero if its consumer, `first + k`, is dead.
  Values pick(Ids values, const Slots& slots, Id first) {
    Values picked;
    for (const std::size_t k : slots) {
      picked.push_back(live_(first + k) ? map(values[k]) : out.integer(in.type(values[k]), 0));
    }
    return picked;
  }

  void bind_slots(Id first, const Slots& slots, Ids outputs) {
    for (std::size_t k = 0; k < slots.size(); ++k) bind(first + slots[k], outputs[k]);
  }

  void rewrite_if(Id id) {
    const Slots slots = live_slots(id);
    const auto side = [&](Range region) {
      rewrite_range(region);
      return pick(in.operands(region.end), slots, in.result(id, 0));
    };
    const Id condition = map(in.operand(id, 0));
    if (const auto known = out.module().integer(condition)) {
      const Range taken = *known != 0 ? in.first_region(id) : in.second_region(id);
      return bind_slots(in.result(id, 0), slots, side(taken));
    }
    out.begin_if(condition);
    const Values then_values = side(in.first_region(id));
    out.begin_else();
    const Values else_values = side(in.second_region(id));
    bind_slots(in.result(id, 0), slots, out.end_if(then_values, else_values));
  }

  void rewrite_loop(Id id) {
    Slots slots = live_slots(id);
    const std::size_t rank = in.rank(id);
    const Id carried = Module::argument(id, rank);
    // Drop values carried unchanged, like the adjoint of a sum, to expose their invariance.
    std::erase_if(slots, [&](std::size_t k) {
      if (in.op(id) != Op::For || in.operand(in[id].ref, k) != carried + k) return false;
      bind(carried + k, map(in.inits(id)[k]));
      bind(in.result(id, k), map(in.inits(id)[k]));
      return true;
    });
    const Values inits = pick(in.inits(id), slots, carried);
    const Id loop = in.op(id) == Op::While
                        ? out.begin_while(inits)
                        : out.begin_for(map(in.operands(id).first(2 * rank)), inits, in.lanes(id));
    bind_arguments(id, loop, rank);
    for (std::size_t k = 0; k < slots.size(); ++k) {
      bind(carried + slots[k], Module::argument(loop, rank + k));
    }
    rewrite_range(in.first_region(id));
    if (in.op(id) == Op::While) {
      const Ids head = in.operands(in.first_region(id).end);
      const Id condition = map(head.front());
      out.begin_while_body(condition, pick(head.subspan(1), slots, in.result(id, 0)));
      rewrite_range(in.second_region(id));
    }
    bind_slots(in.result(id, 0), slots,
               out.end_loop(pick(in.operands(in[id].ref), slots, carried)));
  }

  void narrow_load(Id id) {
    const Slots slots = live_slots(id);
    const Access access = in.access(id);
    const Buffer& buffer = in.buffer(access.buffer);
    const auto skipped = static_cast<std::int64_t>(slots.front());
    const Id step = out.integer(in.type(access.component),
                                skipped * (buffer.flat ? buffer.component_stride : 1));
    const Id component = out.binary(Op::Add, map(access.component), step);
    const auto count = static_cast<std::uint32_t>(slots.back() - slots.front() + 1);
    const Values loaded = out.load(access.buffer, map(access.indices), component, count);
    for (const std::size_t k : slots) bind(in.result(id, k), loaded[k - slots.front()]);
  }

  Liveness live_;
};

}  // namespace

Module drop_dead_code(const Module& module) {
  DropDeadCode pass(module);
  return pass.has_work() ? pass.run() : module;
}

}  // namespace taichi_like::codegen
