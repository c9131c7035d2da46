// Joins a GPU thread's additions to neighbouring scalars, such as one row of a stencil, into one
// atomic. The emitter covers such a run with a few 16-byte atomics, each as cheap as a scalar one.
#include <map>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::size_t kMaxRun = 16;  // bounds register pressure

class JoinAtomics : public Rewriter {
 public:
  explicit JoinAtomics(const Module& module) : Rewriter(module), uses_(module) {}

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
    const Instruction& at = in[id];
    if (at.op == Op::Atomic && at.combine == Op::Add && at.strategy == Strategy::Shared &&
        !uses_.any_result_used(id) && is_whole_quads(in.buffer(at.ref))) {
      return extend(in.access(id));
    }
    // Another atomic might publish the sums, so an addition never moves past an effect.
    if (!is_pure(at.op) && at.op != Op::Check && (at.op != Op::Load || runs_.contains(at.ref)))
      flush_all();
    copy(id);
  }

  void extend(const Access& access) {
    const Id offset = map(access.indices.front());
    const std::int64_t displacement = *in.integer(access.component);
    Run& run = runs_[access.buffer];
    const bool continues = run.offset == offset && run.values.size() + access.count <= kMaxRun &&
                           run.displacement + std::ssize(run.values) == displacement;
    if (run.values.empty() || !continues) {
      flush(access.buffer, run);
      run = {offset, displacement};
    }
    for (const Id value : access.values) run.values.push_back(map(value));
  }

  void flush(BufferId buffer, const Run& run) {
    if (run.values.empty()) return;
    out.atomic(Op::Add, buffer, {&run.offset, 1}, out.integer(Type::I64, run.displacement),
               run.values);
  }

  void flush_all() {
    for (const auto& [buffer, run] : runs_) flush(buffer, run);
    runs_.clear();
  }

  Uses uses_;
  std::map<BufferId, Run> runs_;
};

}  // namespace

Module join_atomics(const Module& module) { return JoinAtomics(module).run(); }

}  // namespace taichi_like::codegen
