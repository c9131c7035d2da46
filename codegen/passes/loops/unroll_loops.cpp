// Unrolls the inner loops of parallel ones. A short loop is unrolled fully, as under ti.static, so
// that its indices into matrices and stencils become constants. Where the target's costs ask for
// it, a loop that reads along a buffer is unrolled partly, so that its loads merge into wide ones.
#include <array>
#include <map>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class UnrollLoops : public Rewriter {
 public:
  UnrollLoops(const Module& module, const Costs& costs)
      : Rewriter(module), costs_(costs), streams_(costs.stream_unrolling) {
    for (Id id = 0; id < in.size(); id = in.next(id)) {
      if (in.op(id) != Op::Parallel || has_op(in, id, Op::Function)) continue;
      has_few_threads_ =
          constant_trips(in, id).value_or(streams_.few_threads + 1) <= streams_.few_threads;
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
    const std::int64_t trips = constant_trips(in, id).value_or(costs_.max_unrolled_trips + 1);
    if (!first.loops && trips <= costs_.max_unrolled_trips &&
        trips * first.size <= costs_.max_unrolled_size && uses_index(id)) {
      ways_[id] = Way::Whole;
      return {trips * first.size};
    }
    if (!first.loops && streams_.max_body_size != 0 && first.size <= streams_.max_body_size &&
        streams(id)) {
      const bool is_long = has_few_threads_ && trips >= 8 * streams_.long_factor &&
                           in.integer(in.operand(id, 0)).value_or(1) % streams_.long_factor == 0;
      ways_[id] = is_long ? Way::InLongSteps : Way::InSteps;
    }
    return {first.size, true};
  }

  // Unrolling gains nothing if the body does not use the induction variable.
  bool uses_index(Id loop) const {
    for (Id id = loop + 1; id < in[loop].ref; ++id) {
      for (const Id operand : in.operands(id)) {
        if (operand == Module::argument(loop, 0)) return true;
      }
    }
    return false;
  }

  bool streams(Id loop) const {
    const std::int64_t begin = in.integer(in.operand(loop, 0)).value_or(-1);
    if (begin < 0 || begin % streams_.factor != 0 || may_fail(in, loop)) return false;
    for (Id id = loop + 1; id < in[loop].ref; ++id) {
      if (in.op(id) != Op::Load || !in.buffer(in[id].ref).aligned) continue;
      const Ids indices = in.access(id).indices;
      if (!indices.empty() && indices.back() == Module::argument(loop, 0)) return true;
    }
    return false;
  }

  Values one_iteration(Id loop, Id index, Ids carried) {
    bind(Module::argument(loop, 0), index);
    for (std::size_t k = 0; k < carried.size(); ++k)
      bind(Module::argument(loop, k + 1), carried[k]);
    return rewrite_region(in.first_region(loop));
  }

  // Emits a loop over [begin, end) whose iteration k runs `step` input iterations, from k * step.
  Values partly_unrolled(Id loop, Id begin, Id end, std::int64_t step, Values carried) {
    const Type type = out.type(begin);
    const Id rolled = out.begin_for(std::array{begin, end}, carried);
    for (std::size_t k = 0; k < carried.size(); ++k) carried[k] = Module::argument(rolled, k + 1);
    const Id first = out.binary(Op::Mul, Module::argument(rolled, 0), out.integer(type, step));
    for (std::int64_t k = 0; k < step; ++k) {
      carried = one_iteration(loop, out.binary(Op::Add, first, out.integer(type, k)), carried);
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
        carried = one_iteration(id, out.integer(type, begin + k), carried);
      }
      return bind_results(id, carried);
    }
    const std::int64_t length =
        way->second == Way::InSteps ? streams_.factor : streams_.long_factor;
    const Id step = out.integer(type, length);
    const Id end = out.binary(Op::Max, map(in.operand(id, 1)), out.integer(type, begin));
    const Id steps = out.binary(Op::FloorDiv, end, step);
    carried = partly_unrolled(id, out.integer(type, begin / length), steps, length, carried);
    const Id rest = out.binary(Op::Mul, steps, step);
    bind_results(id, rest == end ? carried : partly_unrolled(id, rest, end, 1, carried));
  }

  const Costs& costs_;
  const StreamUnrolling& streams_;
  bool has_few_threads_ = false;  // in the parallel loop that is being studied
  std::map<Id, Way> ways_;
};

}  // namespace

Module unroll_loops(const Module& module, const Costs& costs) {
  UnrollLoops pass(module, costs);
  return pass.has_work() ? select_cheap_ifs(drop_dead_code(promote_locals(pass.run()))) : module;
}

}  // namespace taichi_like::codegen
