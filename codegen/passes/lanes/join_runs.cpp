// Walks the particles of neighbouring cells as one run, if each cell's range ends where the next
// one's begins, as it does after a counting sort. Longer runs fill more lanes, end less often, and
// vary less in length within a warp. The order of the iterations stays the same.
//
//   for (%cell = 0 to 3) {                        the bounds of all three cells
//     %begin, %end = ...                 =>       for (%run = 0 to (joined ? 1 : 3)) {
//     for (%j = %begin to %end) { ... }             for (%j = that run's bounds) { ... }
//   }                                             }
#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "codegen/analysis/operands.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::int64_t kMaxCells = 5;
constexpr Id kMaxPreambleSize = 200;

class JoinRuns : public Rewriter {
 public:
  explicit JoinRuns(const Module& module) : Rewriter(module) {
    for (Id id = 0; id < in.size(); ++id) {
      const std::int64_t cells = in.op(id) == Op::For ? constant_trips(in, id).value_or(0) : 0;
      if (cells < 2 || cells > kMaxCells) continue;
      const Id run = find_run(in.first_region(id), id);
      if (run != kNoId && is_joinable(id, run)) runs_[id] = run;
    }
  }

  bool has_work() const { return !runs_.empty(); }

 private:
  bool has_loop(Id id) const {
    return is_loop(in.op(id)) ||
           (is_region(in.op(id)) && (has_op(in, id, Op::For) || has_op(in, id, Op::While)));
  }

  bool passes_carried(Ids values, Id first) const {
    return std::ranges::all_of(values, [&](Id value) { return value == first++; });
  }

  // The only loop of a region, perhaps under ifs, if the carried values pass straight through it.
  Id find_run(Range range, Id cells) const {
    Id holder = range.begin;
    while (holder < range.end && !has_loop(holder)) holder = in.next(holder);
    if (holder >= range.end || in[holder].count != in[cells].count ||
        !passes_carried(in.operands(range.end), in.result(holder, 0)))
      return kNoId;
    const Id carried = Module::argument(cells, 1);
    if (in.op(holder) == Op::For) return passes_carried(in.inits(holder), carried) ? holder : kNoId;
    if (in.op(holder) != Op::If) return kNoId;
    for (const auto& [taken, skipped] :
         {std::pair(in.first_region(holder), in.second_region(holder)),
          std::pair(in.second_region(holder), in.first_region(holder))}) {
      const Id run =
          passes_carried(in.operands(skipped.end), carried) ? find_run(taken, cells) : kNoId;
      if (run != kNoId) return run;
    }
    return kNoId;
  }

  // The instructions of the outer loop that the run's body depends on.
  Values inputs_of(Id cells, Id run) const {
    Values used;
    for (Id id = run + 1; id <= in[run].ref; ++id) {
      for (const Id operand : in.operands(id)) {
        if (operand < run) used.push_back(operand);
      }
    }
    return steps_to(in, cells, used);
  }

  // The rest of the outer loop must only compute the run's bounds and invariants, from memory that
  // the run does not change.
  bool is_joinable(Id cells, Id run) const {
    if (in[cells].ref - cells - (in[run].ref - run) > kMaxPreambleSize) return false;
    const std::vector<bool> written = written_buffers(in, run);
    const Id carried = Module::argument(cells, 1);
    const auto is_state = [&](Id id) {
      return (carried <= id && id < carried + in[cells].count) ||
             (id > run && in.op(id) == Op::Result && in.contains(cells, id) &&
              !in.contains(run, id));
    };
    const auto is_of_cell = [&](Id id) { return in.contains(cells, id) && !in.contains(run, id); };
    for (Id id = cells + 1; id < in[cells].ref; ++id) {
      const Op op = in.op(id);
      const Ids operands = id == run ? in.operands(id).first(2) : in.operands(id);
      if (in.contains(run, id)) {
        if (op == Op::Call) return false;
        continue;
      }
      const bool reads = op == Op::Load && !written[in[id].ref] && !in.buffer(in[id].ref).may_alias;
      const bool is_harmless = is_pure(op) || op == Op::If || info(op).form == Form::Marker;
      const bool passes_state =
          op == Op::Yield && (in[id].ref == cells || in.contains(in[id].ref, run));
      if ((id != run && !reads && !is_harmless) ||
          (!passes_state && std::ranges::any_of(operands, is_state)))
        return false;
    }
    // These run even if the cell is skipped, and only the compiler's own buffers have no checks.
    const auto can_run_first = [&](Id id) {
      const Id step = in.op(id) == Op::Result ? in[id].ref : id;
      return is_pure(in.op(step)) || (in.op(step) == Op::Load && !in.buffer(in[step].ref).trusted);
    };
    const auto is_loaded = [&](Id id) { return in.op(id) == Op::Result && is_of_cell(id); };
    return std::ranges::all_of(inputs_of(cells, run), can_run_first) &&
           std::ranges::any_of(with_operands(in, in.operand(run, 0), is_of_cell), is_loaded);
  }

  // Writes the code of a region up to the run, and returns the run's bounds. They are empty if it
  // is skipped.
  Values bounds_in(Range range, Id run) {
    for (Id id = range.begin; id < range.end && run < range.end && id <= run; id = in.next(id)) {
      if (id == run) return map(in.operands(run).first(2));
      if (in.op(id) != Op::If || !in.contains(id, run)) {
        visit(id);
        continue;
      }
      out.begin_if(map(in.operand(id, 0)));
      const Values taken = bounds_in(in.first_region(id), run);
      out.begin_else();
      return out.end_if(taken, bounds_in(in.second_region(id), run));
    }
    return Values(2, out.integer(in.type(in.operand(run, 0)), 0));
  }

  void rewrite(Id id) override {
    const auto found = runs_.find(id);
    if (found == runs_.end()) return copy(id);
    const Id run = found->second;
    const std::int64_t first = in.integer(in.operand(id, 0)).value_or(0);
    std::vector<Values> bounds;
    Id joined = out.boolean(true);
    for (std::int64_t cell = 0; cell < constant_trips(in, id); ++cell) {
      bind(Module::argument(id, 0), out.integer(in.type(in.operand(id, 0)), first + cell));
      const Values own = bounds_in(in.first_region(id), run);
      joined = out.binary(Op::And, joined, out.binary(Op::Le, own[0], own[1]));
      if (cell > 0)
        joined = out.binary(Op::And, joined, out.binary(Op::Eq, bounds.back()[1], own[0]));
      bounds.push_back(own);
    }
    bounds.front()[1] = out.select(joined, bounds.back()[1], bounds.front()[1]);
    for (const Id step : inputs_of(id, run)) {
      if (in.op(step) != Op::Result) visit(step);
    }
    const Id count = out.select(joined, number(1), number(std::ssize(bounds)));
    const Id outer = out.begin_for(std::array{number(0), count}, map(in.inits(id)));
    Values chosen = bounds.front();
    for (std::int64_t cell = 1; cell < std::ssize(bounds); ++cell) {
      const Id is_turn = out.binary(Op::Eq, Module::argument(outer, 0), number(cell));
      for (const std::size_t end : {0, 1})
        chosen[end] = out.select(is_turn, bounds[cell][end], chosen[end]);
    }
    Values carried(in[id].count);
    for (std::size_t k = 0; k < carried.size(); ++k) carried[k] = Module::argument(outer, k + 1);
    bind_arguments(run, out.begin_for(chosen, carried), carried.size() + 1);
    const Values results = out.end_loop(rewrite_region(in.first_region(run)));
    bind_results(id, out.end_loop(results));
  }

  Id number(std::int64_t value) { return out.integer(Type::I32, value); }

  std::map<Id, Id> runs_;  // by the loop over cells
};

}  // namespace

Module join_runs(Module module) {
  JoinRuns pass(module);
  if (!pass.has_work()) return module;
  return pass.run();
}

}  // namespace taichi_like::codegen
