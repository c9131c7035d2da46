// Unrolls the inner loops of parallel ones. A short loop goes altogether, as under ti.static, so
// that its indices into matrices and stencils become constants. On the GPU, a loop that walks along
// a buffer takes four elements a round, which turns its loads into aligned 16-byte ones.
#include <array>
#include <map>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::int64_t kMaxTrips = 27;
constexpr std::int64_t kMaxUnrolledSize = 3000;
constexpr std::int64_t kMaxStreamingSize = 120;
constexpr std::int64_t kStep = 4;
// With few threads, nothing else hides the wait for each round's loads, and registers are to spare.
constexpr std::int64_t kFewIterations = 1 << 14;
constexpr std::int64_t kLongStep = 16;

class UnrollLoops : public Rewriter {
 public:
  UnrollLoops(const Module& module, bool gpu) : Rewriter(module), gpu_(gpu) {
    for (Id id = 0; id < in.size(); id = in.next(id)) {
      if (in.op(id) != Op::Parallel || has_op(in, id, Op::Function)) continue;
      has_few_threads_ = constant_trips(in, id).value_or(kFewIterations + 1) <= kFewIterations;
      study(in.first_region(id));
    }
  }

  bool has_work() const { return !ways_.empty(); }

 private:
  enum class Way : std::uint8_t { Whole, InSteps, InLongSteps };
  struct Extent {
    std::int64_t size = 0;  // in instructions, once unrolled
    bool loops = false;     // some loop remains
  };

  Extent study(Range range) {
    Extent total;
    for (Id id = range.begin; id < range.end; id = in.next(id)) {
      const Extent part = is_region(in.op(id)) ? study_region(id) : Extent{1};
      total = {total.size + part.size, total.loops || part.loops};
    }
    return total;
  }

  Extent study_region(Id id) {
    const Op op = in.op(id);
    const Extent first = study(in.first_region(id));
    const Extent second = op == Op::For ? Extent{} : study(in.second_region(id));
    if (op != Op::For) {
      return {first.size + second.size, first.loops || second.loops || op == Op::While};
    }
    const std::int64_t trips = constant_trips(in, id).value_or(kMaxTrips + 1);
    if (!first.loops && trips <= kMaxTrips && trips * first.size <= kMaxUnrolledSize &&
        selects_by_index(id)) {
      ways_[id] = Way::Whole;
      return {trips * first.size};
    }
    if (gpu_ && !first.loops && first.size <= kMaxStreamingSize && streams(id)) {
      const bool is_long = has_few_threads_ && trips >= 8 * kLongStep &&
                           in.integer(in.operand(id, 0)).value_or(1) % kLongStep == 0;
      ways_[id] = is_long ? Way::InLongSteps : Way::InSteps;
    }
    return {first.size, true};
  }

  // A loop that only repeats gains nothing from being longer.
  bool selects_by_index(Id loop) const {
    for (Id id = loop + 1; id < in[loop].ref; ++id) {
      for (const Id operand : in.operands(id)) {
        if (operand == Module::argument(loop, 0)) return true;
      }
    }
    return false;
  }

  bool streams(Id loop) const {
    const std::int64_t begin = in.integer(in.operand(loop, 0)).value_or(-1);
    if (begin < 0 || begin % kStep != 0 || may_fail(in, loop)) return false;
    for (Id id = loop + 1; id < in[loop].ref; ++id) {
      if (in.op(id) != Op::Load || !in.buffer(in[id].ref).aligned) continue;
      const Ids indices = in.access(id).indices;
      if (!indices.empty() && indices.back() == Module::argument(loop, 0)) return true;
    }
    return false;
  }

  Values one_round(Id loop, Id index, Ids carried) {
    bind(Module::argument(loop, 0), index);
    for (std::size_t k = 0; k < carried.size(); ++k)
      bind(Module::argument(loop, k + 1), carried[k]);
    return rewrite_region(in.first_region(loop));
  }

  // Writes a loop over [begin, end) whose round k runs the input's rounds from k * step.
  Values rounds(Id loop, Id begin, Id end, std::int64_t step, Values carried) {
    const Type type = out.type(begin);
    const Id rolled = out.begin_for(std::array{begin, end}, carried);
    for (std::size_t k = 0; k < carried.size(); ++k) carried[k] = Module::argument(rolled, k + 1);
    const Id first = out.binary(Op::Mul, Module::argument(rolled, 0), out.integer(type, step));
    for (std::int64_t k = 0; k < step; ++k) {
      carried = one_round(loop, out.binary(Op::Add, first, out.integer(type, k)), carried);
    }
    return out.end_loop(carried);
  }

  void rewrite(Id id) override {
    const auto way = ways_.find(id);
    if (way == ways_.end()) return copy(id);
    const Type type = in.type(in.operand(id, 0));
    const std::int64_t begin = in.integer(in.operand(id, 0)).value_or(0);
    Values carried = map(in.inits(id));
    if (way->second == Way::Whole) {
      for (std::int64_t k = 0; k < constant_trips(in, id); ++k) {
        carried = one_round(id, out.integer(type, begin + k), carried);
      }
      return bind_results(id, carried);
    }
    const std::int64_t length = way->second == Way::InSteps ? kStep : kLongStep;
    const Id step = out.integer(type, length);
    const Id end = out.binary(Op::Max, map(in.operand(id, 1)), out.integer(type, begin));
    const Id steps = out.binary(Op::FloorDiv, end, step);
    carried = rounds(id, out.integer(type, begin / length), steps, length, carried);
    const Id rest = out.binary(Op::Mul, steps, step);
    bind_results(id, rest == end ? carried : rounds(id, rest, end, 1, carried));
  }

  bool gpu_;
  bool has_few_threads_ = false;  // in the parallel loop that is being studied
  std::map<Id, Way> ways_;
};

}  // namespace

Module unroll_loops(const Module& module, const PassOptions& options) {
  UnrollLoops pass(module, options.gpu);
  return pass.has_work() ? select_cheap_ifs(drop_dead_code(promote_locals(pass.run()))) : module;
}

}  // namespace taichi_like::codegen
