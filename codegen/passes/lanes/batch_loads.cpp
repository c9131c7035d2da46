// Unrolls an inner loop along a thread's own stretch of a table, with the table's loads ahead of
// the work. A GPU thread would otherwise wait for each in turn, since loads do not pass branches.
//
//   for (%s = %begin to %end) {                 for (each four) { four loads; work on each }
//     %x = load @0[%s]; work on %x       =>     for (the rest) { as before }
//   }
#include <algorithm>
#include <array>
#include <map>

#include "codegen/analysis/row_walks.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr Id kMaxBodySize = 120;
constexpr std::uint32_t kMaxScalars = 8;  // that one iteration loads ahead

class BatchLoads : public Rewriter {
 public:
  BatchLoads(const Module& module, std::int64_t batch) : Rewriter(module), batch_(batch) {
    for (const Id task : in.tasks()) {
      const Id parallel = in.loop_of(task);
      if (batch == 1 || parallel == kNoId || !has_op(in, parallel, Op::For)) continue;
      const Variance across_threads(in, parallel);
      const std::vector<bool> written = written_buffers(in, task);
      for (Id id = parallel; id < in[parallel].ref; ++id) {
        if (is_short_walk(id) && across_threads.diverges(id)) study(id, written);
      }
    }
  }

  bool has_work() const { return !loads_.empty(); }

 private:
  bool is_short_walk(Id id) const {
    return in.op(id) == Op::For && in[id].ref - id <= kMaxBodySize && is_innermost_for(in, id) &&
           !has_op(in, id, Op::Simt) && !may_fail(in, id);
  }

  void study(Id loop, const std::vector<bool>& written) {
    const Id index = Module::argument(loop, 0);
    const auto is_ready = [&](Id operand) {
      return operand == index || !in.contains(loop, operand);
    };
    std::uint32_t scalars = 0;
    const Range body = in.first_region(loop);
    for (Id id = body.begin; id < body.end; id = in.next(id)) {
      if (in.op(id) != Op::Load || written[in[id].ref] || in.buffer(in[id].ref).may_alias) continue;
      const Ids operands = in.operands(id);
      if (std::ranges::count(operands, index) == 0 || !std::ranges::all_of(operands, is_ready))
        continue;
      scalars += in[id].count;
      if (scalars <= kMaxScalars) loads_[loop].push_back(id);
    }
  }

  void rewrite(Id id) override {
    if (const auto found = loaded_.find(id); found != loaded_.end())
      return bind_results(id, found->second);
    if (!loads_.contains(id)) return copy(id);
    const Id begin = map(in.operand(id, 0));
    const Id end = map(in.operand(id, 1));
    const Type type = out.type(begin);
    const Id step = out.integer(type, batch_);
    // If the length overflows, it becomes negative, and the second loop does all the work.
    const Id difference = out.binary(Op::Sub, end, begin);
    const Id length = out.select(out.binary(Op::Lt, begin, end), difference, out.integer(type, 0));
    const Id batches =
        out.binary(Op::FloorDiv, out.binary(Op::Max, length, out.integer(type, 0)), step);
    const auto start_of = [&](Id batch) {
      return out.binary(Op::Add, begin, out.binary(Op::Mul, batch, step));
    };
    const Id batched = out.begin_for(std::array{out.integer(type, 0), batches}, map(in.inits(id)));
    Values carried(in[id].count);
    for (std::size_t k = 0; k < carried.size(); ++k) carried[k] = Module::argument(batched, k + 1);
    carried = out.end_loop(write_batch(id, start_of(Module::argument(batched, 0)), carried));
    bind_arguments(id, out.begin_for(std::array{start_of(batches), end}, carried),
                   carried.size() + 1);
    bind_results(id, out.end_loop(rewrite_region(in.first_region(id))));
  }

  Values write_batch(Id loop, Id first, Values carried) {
    const auto bind_index = [&](std::int64_t k) {
      bind(Module::argument(loop, 0), out.binary(Op::Add, first, out.integer(out.type(first), k)));
    };
    std::vector<std::map<Id, Values>> ahead(batch_);
    for (std::int64_t k = 0; k < batch_; ++k) {
      bind_index(k);
      for (const Id load : loads_.at(loop)) {
        const Access access = in.access(load);
        ahead[k][load] =
            out.load(access.buffer, map(access.indices), map(access.component), access.count);
      }
    }
    for (std::int64_t k = 0; k < batch_; ++k) {
      bind_index(k);
      loaded_ = ahead[k];
      for (std::size_t c = 0; c < carried.size(); ++c)
        bind(Module::argument(loop, c + 1), carried[c]);
      carried = rewrite_region(in.first_region(loop));
    }
    loaded_.clear();
    return carried;
  }

  std::int64_t batch_;
  std::map<Id, Values> loads_;   // those that move ahead, by loop
  std::map<Id, Values> loaded_;  // their results in the iteration that is being written
};

}  // namespace

Module batch_loads(Module module, const Costs& costs) {
  BatchLoads pass(module, costs.batched_iterations);
  if (!pass.has_work()) return module;
  return pass.run();
}

}  // namespace taichi_like::codegen
