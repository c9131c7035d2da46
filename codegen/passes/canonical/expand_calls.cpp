// Removes the later calls that a front end writes for a real func (see ir/inliner.h). Inlined code
// is the fastest, so all are inlined unless that makes the kernel very long. Else the statements
// that make the calls, and each long callee that they call several times, become the cases of one
// Function, so that each callee is compiled once:
//
//   %a = function ^0 (%x = %p) { body }         %b = function ^0 (%case = 0, %x = 0.0) {
//   %b = call ^0 f32, %a                  =>      if %case < 1 { %a = call ^0 f32, 1, %p
//                                                                %b = call ^0 f32, 1, %a }
//                                                 else { body }
//                                               }
//
// So every callee still lies inside the loop that calls it, and later passes need to know only
// about a function that calls itself. An index that the dependence test needs never passes through
// its parameters or results, so a loop's order does not depend on what is inlined.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "codegen/analysis/index_flow.h"
#include "codegen/ir/inliner.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// In instructions, after inlining. A kernel of this size compiles in about a second.
constexpr double kMaxInlinedKernel = 30'000;
// In a longer one, shorter runs of statements and shorter callees are still inlined.
constexpr double kMaxInlinedRun = 2'000;
constexpr double kMaxInlinedCallee = 64;

// What inlining would make of some code.
struct Summary {
  double size = 0;
  std::uint32_t height = 0;  // the longest chain of calls in it
  bool cooperates = false;  // it has barriers or shared arrays, which every thread must reach alike
};

class CallGraph {
 public:
  explicit CallGraph(const Module& module) : m_(module) {
    for (Id id = 0; id < m_.size(); ++id) {
      if (m_.is_later_call(id)) callees_[m_.callee(id)];
    }
    // A callee ends before its callers do.
    for (Id id = 0; id < m_.size(); ++id) {
      if (m_.op(id) != Op::Yield || !callees_.contains(m_[id].ref)) continue;
      callees_[m_[id].ref] = summarise(m_.first_region(m_[id].ref));
    }
  }

  bool empty() const { return callees_.empty(); }
  const Summary& operator[](Id function) const { return callees_.at(function); }

  // The function that has later calls, if this is one of those or its first call; else kNoId.
  Id callee_at(Id id) const {
    if (m_.is_later_call(id)) return m_.callee(id);
    return m_.op(id) == Op::Function && callees_.contains(id) ? id : kNoId;
  }

  Summary summarise(Range range) const {
    Summary total;
    for (Id id = range.begin; id < range.end; ++id) {
      total.size += 1;
      total.cooperates |=
          m_.op(id) == Op::Simt ||
          (is_access(m_.op(id)) && m_.buffer(m_[id].ref).kind == BufferKind::Shared);
      const Id callee = callee_at(id);
      if (callee == kNoId) continue;
      const Summary& inner = callees_.at(callee);
      total = {total.size + inner.size, std::max(total.height, inner.height + 1),
               total.cooperates || inner.cooperates};
      if (callee == id) id = m_[id].ref;
    }
    return total;
  }

  // The long functions that a range reaches by more than one call.
  Values worth_sharing(Range range) const {
    std::map<Id, int> calls;
    for (std::vector pending{range}; !pending.empty();) {
      const Range next = pending.back();
      pending.pop_back();
      for (Id id = next.begin; id < next.end; ++id) {
        const Id callee = callee_at(id);
        if (callee != kNoId && ++calls[callee] == 1) pending.push_back(m_.first_region(callee));
        if (callee == id) id = m_[id].ref;
      }
    }
    Values found;
    for (const auto& [callee, count] : calls) {
      if (count > 1 && callees_.at(callee).size > kMaxInlinedCallee) found.push_back(callee);
    }
    return found;
  }

 private:
  const Module& m_;
  std::map<Id, Summary> callees_;
};

// The parameters, or the results, that the cases have in common: enough of each type for any case.
class Slots {
 public:
  void make_room(const Module& m, Ids values) { positions(m, values); }

  // Where each of one case's values goes.
  std::vector<std::size_t> positions(const Module& m, Ids values) {
    std::map<Type, std::size_t> next;
    std::vector<std::size_t> found;
    for (const Id value : values) {
      std::size_t& at = next[m.type(value)];
      while (at < types_.size() && types_[at] != m.type(value)) ++at;
      if (at == types_.size()) types_.push_back(m.type(value));
      found.push_back(at++);
    }
    return found;
  }

  // A value for every slot: these, and zero in the rest.
  Values fill(Builder& out, Ids values) {
    Values all;
    for (const Type type : types_) all.push_back(out.integer(type, 0));
    const std::vector<std::size_t> at = positions(out.module(), values);
    for (std::size_t k = 0; k < values.size(); ++k) all[at[k]] = values[k];
    return all;
  }

  // Given a value for every slot, selects the slots that carry values typed as in `like`.
  Values pick(const Module& m, Ids like, Ids all) {
    Values picked;
    for (const std::size_t at : positions(m, like)) picked.push_back(all[at]);
    return picked;
  }

  const std::vector<Type>& types() const { return types_; }

 private:
  std::vector<Type> types_;
};

class ExpandCalls : public Inliner {
 public:
  ExpandCalls(const Module& module, const CallGraph& graph)
      : Inliner(module),
        graph_(graph),
        may_share_(graph.summarise(module.top_level()).size > kMaxInlinedKernel),
        last_use_(module.size()),
        is_index_(index_slice(module)),
        invariants_(module) {
    for (Id id = 0; id < in.size(); ++id) {
      for (const Id operand : in.operands(id)) last_use_[operand] = id;
      if (in.op(id) == Op::Result && is_index_[id])
        returns_index_.insert(graph.callee_at(in[id].ref));
    }
  }

 private:
  // The Function that is being written. Case 0 is `run`, and case k + 1 is `callees[k]`.
  struct Dispatcher {
    Range run;
    Values callees;
    std::map<Id, Values> fixed;  // by callee: each parameter's one value in the output, or kNoId
    Values exports;              // the values of the run that later code uses
    std::set<Id> locals;  // those of its locals that later code uses, which are declared before it
    Slots parameters;
    Slots results;
    Id function = kNoId;
  };

  Range statement(Id id) const { return {id, in.next(id)}; }
  bool makes_calls(Id id) const { return graph_.summarise(statement(id)).height != 0; }

  // Whether a statement can move into a Function.
  bool is_movable(Id first) const {
    for (Id id = first; id < in.next(first); ++id) {
      const Op op = in.op(id);
      const bool jumps =
          op == Op::Break || op == Op::Continue || (op == Op::Call && !in.is_later_call(id));
      if (op == Op::Parallel || (jumps && in.operand(id, 0) < first)) return false;
    }
    return !graph_.summarise(statement(first)).cooperates;
  }

  // The movable statements from `first` on, up to the last of them that makes calls.
  Range run_from(Id first, Id limit) const {
    Range run{first, first};
    if (!makes_calls(first)) return run;
    Id last_index_use = first;
    for (Id id = first; id < limit && is_movable(id); id = in.next(id)) {
      for (Id part = id; part < in.next(id); ++part) {
        const bool assigns = in.op(part) == Op::Set || in.op(part) == Op::Update;
        const Id value = assigns ? in.operand(part, 0) : part;
        if (!is_index_[value] || is_ambient(in.op(value))) continue;
        if (value < first || last_use_[value] >= limit) return run;
        last_index_use = std::max(last_index_use, last_use_[value]);
      }
      if (makes_calls(id) && last_index_use < in.next(id)) run.end = in.next(id);
    }
    return run;
  }

  // Whether a call that is not inlined would hide an index from the dependence test.
  bool hides_index(Id callee, Ids fixed) const {
    if (in.is_recursive(callee)) return false;  // inlining would not help
    for (std::size_t k = 0; k < fixed.size(); ++k) {
      if (fixed[k] == kNoId && is_index_[Module::argument(callee, k)]) return true;
    }
    return returns_index_.contains(callee);
  }

  void rewrite_run(Range run) {
    if (graph_.summarise(run).size <= kMaxInlinedRun) return Inliner::rewrite_range(run);
    Dispatcher dispatcher{run, graph_.worth_sharing(run), invariants_.in(run)};
    std::erase_if(dispatcher.callees, [&](Id id) { return hides_index(id, dispatcher.fixed[id]); });
    if (dispatcher.callees.empty()) return Inliner::rewrite_range(run);
    for (const Id callee : dispatcher.callees) {
      for (Id& value : dispatcher.fixed[callee]) value = value == kNoId ? kNoId : map(value);
    }
    write_dispatcher(dispatcher);
  }

  void rewrite_range(Range range) override {
    if (!may_share_) return Inliner::rewrite_range(range);
    for (Id id = range.begin; id < range.end;) {
      const Range run = run_from(id, range.end);
      // The less that moves, the more the analyses of loops still see.
      if (run.end == id || (run.end == in.next(id) && in.op(id) == Op::For)) {
        visit(std::exchange(id, in.next(id)));
        continue;
      }
      may_share_ = false;
      rewrite_run(run);
      may_share_ = true;
      id = run.end;
    }
  }

  void rewrite(Id id) override {
    if (dispatcher_ == nullptr) return Inliner::rewrite(id);
    if (dispatcher_->locals.contains(id)) return;
    const Id callee = graph_.callee_at(id);
    const auto shared = std::ranges::find(dispatcher_->callees, callee);
    if (shared == dispatcher_->callees.end()) return Inliner::rewrite(id);
    const Values arguments = with_case(shared - dispatcher_->callees.begin() + 1,
                                       map(in.operands(id).subspan(callee == id ? 0 : 1)));
    const Values all = out.call(dispatcher_->function, arguments, dispatcher_->results.types(),
                                CallTraits{.height = graph_[callee].height + 1});
    bind_results(id, dispatcher_->results.pick(in, in.operands(in[callee].ref), all));
  }

  Values with_case(std::int64_t number, Ids arguments) {
    Values all = dispatcher_->parameters.fill(out, arguments);
    all.insert(all.begin(), out.integer(Type::I32, number));
    return all;
  }

  void find_exports(Dispatcher& dispatcher) {
    const Range run = dispatcher.run;
    for (Id id = run.begin; id < run.end; ++id) {
      if (last_use_[id] < run.end || is_ambient(in.op(id)) || in.op(id) == Op::Function) continue;
      if (in.op(id) != Op::Local) {
        dispatcher.exports.push_back(id);
      } else if (in.operands(id).empty() || in.op(in.operand(id, 0)) != Op::Block ||
                 in.operand(id, 0) >= run.begin) {  // else an outer Block has declared it
        copy(id);
        dispatcher.locals.insert(id);
      }
    }
  }

  void write_dispatcher(Dispatcher& dispatcher) {
    find_exports(dispatcher);
    dispatcher.results.make_room(in, dispatcher.exports);
    for (const Id callee : dispatcher.callees) {
      dispatcher.parameters.make_room(in, in.operands(callee));
      dispatcher.results.make_room(in, in.operands(in[callee].ref));
    }
    dispatcher_ = &dispatcher;
    out.set_location(location_of(dispatcher.run.begin));
    dispatcher.function = out.begin_function(with_case(0, {}));
    const Values all = out.end_function(write_cases(0, std::ssize(dispatcher.callees) + 1));
    const Values exported = dispatcher.results.pick(in, dispatcher.exports, all);
    for (std::size_t k = 0; k < exported.size(); ++k) bind(dispatcher.exports[k], exported[k]);
    dispatcher_ = nullptr;
  }

  // A binary search for the case.
  Values write_cases(std::int64_t first, std::int64_t end) {
    if (end - first == 1) return dispatcher_->results.fill(out, write_case(first));
    const std::int64_t middle = (first + end) / 2;
    out.begin_if(out.binary(Op::Lt, Module::argument(dispatcher_->function, 0),
                            out.integer(Type::I32, middle)));
    const Values low = write_cases(first, middle);
    out.begin_else();
    const Values high = write_cases(middle, end);
    return out.end_if(low, high);
  }

  Values write_case(std::int64_t number) {
    if (number == 0) {
      Inliner::rewrite_range(dispatcher_->run);
      return map(dispatcher_->exports);
    }
    const Id callee = dispatcher_->callees[number - 1];
    Values arguments;
    for (const std::size_t at : dispatcher_->parameters.positions(in, in.operands(callee)))
      arguments.push_back(Module::argument(dispatcher_->function, at + 1));
    const Values& fixed = dispatcher_->fixed[callee];
    for (std::size_t k = 0; k < fixed.size(); ++k) {
      if (fixed[k] != kNoId) arguments[k] = fixed[k];
    }
    // It has many callers, so its tracebacks name none.
    return inline_function(callee, arguments, Location{});
  }

  const CallGraph& graph_;
  bool may_share_;
  Values last_use_;
  std::vector<bool> is_index_;
  std::set<Id> returns_index_;
  InvariantArguments invariants_;
  Dispatcher* dispatcher_ = nullptr;
};

}  // namespace

Module expand_calls(Module module) {
  const CallGraph graph(module);
  if (!graph.empty()) module = ExpandCalls(module, graph).run();
  return module;
}

}  // namespace taichi_like::codegen
