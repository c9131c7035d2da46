// Turns break, continue and early return into flags, so that later passes and the SIMD emitter see
// only regions that run to their end. Serial loops over several axes become nested ones.
#include <map>
#include <set>
#include <unordered_map>

#include "codegen/errors.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class LowerExits : public Rewriter {
 public:
  explicit LowerExits(const Module& module) : Rewriter(module) { collect(in.top_level()); }

 private:
  using Exit = std::pair<Id, Op>;  // the target, and Break or Continue
  using Exits = std::set<Exit>;

  static bool is_exit(Op op) { return op == Op::Break || op == Op::Continue; }

  // Returns the exits that leave `range`, and records them for each region in it.
  Exits collect(Range range) {
    Exits leaving;
    for (Id id = range.begin; id < range.end; id = in.next(id)) {
      const Op op = in.op(id);
      if (is_exit(op)) leaving.emplace(in.operand(id, 0), op);
      if (!is_region(op)) continue;
      Exits inner = collect(in.first_region(id));
      if (op == Op::If || op == Op::While) inner.merge(collect(in.second_region(id)));
      for (const Op kind : {Op::Break, Op::Continue}) {
        if (inner.erase({id, kind}) != 0) flags_[{id, kind}] = kNoId;
      }
      leaving.insert(inner.begin(), inner.end());
      if (!inner.empty()) escaping_[id] = std::move(inner);
    }
    return leaving;
  }

  Id zero() { return out.integer(Type::I32, 0); }
  void raise(Exit exit) { out.set(flags_.at(exit), zero(), out.boolean(true)); }
  void declare_if_used(Exit exit) {
    if (const auto flag = flags_.find(exit); flag != flags_.end())
      flag->second = out.local(Type::U1);
  }

  Id none_raised(const Exits& exits) {
    Id any = out.boolean(false);
    for (const Exit& exit : exits) any = out.binary(Op::Or, any, out.get(flags_.at(exit), zero()));
    return out.unary(Op::Not, any);
  }

  // In a loop's body its flags are down. Saying so spares each iteration the old values.
  void note_none_raised(const Exits& exits) {
    for (const Exit& exit : exits) out.set(flags_.at(exit), zero(), out.boolean(false));
  }

  // Code after a region that may exit is guarded by that region's exit flags.
  void rewrite_range(Range range) override {
    const bool is_last_region = range.end < in.size() && in[in[range.end].ref].ref == range.end;
    if (is_last_region) declare_if_used({in[range.end].ref, Op::Continue});
    int guards = 0;
    for (Id id = range.begin; id < range.end; id = in.next(id)) {
      if (is_exit(in.op(id))) {
        raise({in.operand(id, 0), in.op(id)});
        break;
      }
      visit(id);
      if (const auto exits = escaping_.find(id); exits != escaping_.end()) {
        ensure(in.operands(range.end).empty(), "a region with results cannot be left early");
        out.begin_if(none_raised(exits->second));
        ++guards;
      }
    }
    for (; guards > 0; --guards) out.end_if();
  }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (op != Op::Block && op != Op::For && op != Op::While) return copy(id);
    declare_if_used({id, Op::Break});
    if (op == Op::Block) return rewrite_range(in.first_region(id));

    Exits stops = escaping_.contains(id) ? escaping_.at(id) : Exits{};
    if (flags_.contains({id, Op::Break})) stops.emplace(id, Op::Break);
    if (stops.empty() && (op == Op::While || in.rank(id) == 1)) return copy(id);
    ensure(in[id].count == 0, "a loop that carries values must have one axis and no exits");
    op == Op::For ? nest_axes(id, 0, stops) : rewrite_while(id, std::move(stops));
  }

  void nest_axes(Id id, std::size_t axis, const Exits& stops) {
    if (axis == in.rank(id)) return rewrite_range(in.first_region(id));
    const Values bounds = map(in.operands(id).subspan(2 * axis, 2));
    if (stops.empty()) {
      bind(Module::argument(id, axis), Module::argument(out.begin_for(bounds), 0));
      nest_axes(id, axis + 1, stops);
      out.end_loop();
      return;
    }
    const Id index = Module::argument(out.begin_while(Ids(bounds).first(1)), 0);
    const Id in_range = out.binary(Op::Lt, index, bounds[1]);
    out.begin_while_body(out.binary(Op::And, in_range, none_raised(stops)), {&index, 1});
    note_none_raised(stops);
    bind(Module::argument(id, axis), index);
    nest_axes(id, axis + 1, stops);
    const Id next = out.binary(Op::Add, index, out.integer(out.type(index), 1));
    out.end_loop({&next, 1});
  }

  bool has_no_effects(Range range) const {
    for (Id id = range.begin; id < range.end; ++id) {
      const Op op = in.op(id);
      if (!is_pure(op) && op != Op::Get && op != Op::If && info(op).form != Form::Marker) {
        return false;
      }
    }
    return true;
  }

  void rewrite_while(Id id, Exits stops) {
    const Range head = in.first_region(id);
    if (has_no_effects(head)) {
      out.begin_while();
      const Id condition = rewrite_region(head).front();
      out.begin_while_body(out.binary(Op::And, condition, none_raised(stops)));
      note_none_raised(stops);
      rewrite_range(in.second_region(id));
      out.end_loop();
      return;
    }
    // The head has effects and must not run again after an exit, so it moves into the body.
    if (stops.emplace(id, Op::Break).second) flags_[{id, Op::Break}] = out.local(Type::U1);
    out.begin_while();
    out.begin_while_body(none_raised(stops));
    out.begin_if(rewrite_region(head).front());
    rewrite_range(in.second_region(id));
    out.begin_else();
    raise({id, Op::Break});
    out.end_if();
    out.end_loop();
  }

  std::unordered_map<Id, Exits> escaping_;
  std::map<Exit, Id> flags_;  // the output's flag local for each exit in use
};

}  // namespace

Module lower_exits(const Module& module) { return LowerExits(module).run(); }

}  // namespace taichi_like::codegen
