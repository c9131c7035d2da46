// Joins a CPU thread's additions to neighbouring scalars of a row, where all lanes add to one row
// or each to its own, as with the weights of a neural layer. The emitter transposes such a run, and
// so updates memory a vector at a time.
#include <algorithm>
#include <cstdlib>
#include <map>

#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::int64_t kMaxRun = 16;  // bounds register pressure
constexpr std::int64_t kMaxDenseStride = 4;

class JoinRows : public Rewriter {
 public:
  explicit JoinRows(const Module& module) : Rewriter(module), joins_(module.size()) {
    const Uses uses(in);
    for (const Id task : in.tasks()) {
      const Id loop = in.loop_of(task);
      if (in.plan(task).lanes == 1 || in.plan(task).distributed || !has_op(in, loop, Op::Atomic))
        continue;
      const Variance variance(in, loop);
      for (Id id = loop; id < in[loop].ref; ++id) {
        const Instruction& at = in[id];
        if (at.strategy != Strategy::Private || at.combine != Op::Add || uses.any_result_used(id))
          continue;
        const Buffer& buffer = in.buffer(at.ref);
        const auto stride = variance.stride(in.operand(id, 0));
        joins_[id] = stride && (*stride == 0 || std::abs(*stride) > kMaxDenseStride) &&
                     buffer.component_stride == 1 && !buffer.may_alias &&
                     bit_width(buffer.type) >= 32;
      }
    }
  }

  bool has_work() const { return std::ranges::count(joins_, true) > 1; }

 private:
  struct Run {
    Id offset;
    std::int64_t displacement;
    Values values;
  };

  void rewrite_range(Range range) override {
    Rewriter::rewrite_range(range);
    flush_all();
  }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (joins_[id]) return extend(in.access(id));
    if (is_access(op)) {
      flush(in[id].ref);
    } else if (is_region(op) || op == Op::Report) {
      flush_all();
    }
    copy(id);
  }

  // An adjoint walks its rows backwards, so a run grows at either end.
  void extend(const Access& access) {
    const Id offset = map(access.indices.front());
    const std::int64_t displacement = in.integer(access.component).value_or(0);
    const Values values = map(access.values);
    if (const auto found = runs_.find(access.buffer); found != runs_.end()) {
      Run& run = found->second;
      const bool follows = run.displacement + std::ssize(run.values) == displacement;
      const bool precedes = displacement + access.count == run.displacement;
      if (run.offset == offset && (follows || precedes)) {
        run.values.insert(follows ? run.values.end() : run.values.begin(), values.begin(),
                          values.end());
        run.displacement = std::min(run.displacement, displacement);
        if (std::ssize(run.values) >= kMaxRun) flush(access.buffer);
        return;
      }
      flush(access.buffer);
    }
    runs_[access.buffer] = {offset, displacement, values};
  }

  void flush(BufferId buffer) {
    const auto entry = runs_.extract(buffer);
    if (entry.empty()) return;
    const Run& run = entry.mapped();
    const Type type = std::abs(run.displacement) < kSmallSpan ? Type::I32 : Type::I64;
    out.atomic(Op::Add, buffer, {&run.offset, 1}, out.integer(type, run.displacement), run.values,
               Strategy::Private);
  }

  void flush_all() {
    while (!runs_.empty()) flush(runs_.begin()->first);
  }

  std::vector<bool> joins_;  // by atomic
  std::map<BufferId, Run> runs_;
};

}  // namespace

Module join_rows(Module module) {
  JoinRows pass(module);
  if (!pass.has_work()) return module;
  return pass.run();
}

}  // namespace taichi_like::codegen
