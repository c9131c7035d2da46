// Merges a parallel loop's axes into one if its plan asks for that: on the GPU, where the grid is
// one-dimensional, and on the CPU when rows are too short to fill the lanes.
#include <array>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class FlattenLoops : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(Id id) override {
    if (in.op(id) == Op::Task) flatten_ = in.plan(id).flatten;
    if (in.op(id) != Op::Parallel || !flatten_) return copy(id);

    const bool small = constant_trips(in, id).value_or(kSmallSpan) < kSmallSpan;
    const Type type = small ? Type::I32 : Type::I64;
    const Id zero = out.integer(type, 0);
    const Values bounds = map(in.operands(id));
    Values extents;
    Id trips = out.integer(type, 1);
    for (std::size_t axis = 0; axis < in.rank(id); ++axis) {
      const Id begin = out.cast(Type::I64, bounds[2 * axis]);
      const Id length = out.binary(Op::Sub, out.cast(Type::I64, bounds[2 * axis + 1]), begin);
      extents.push_back(out.cast(type, out.binary(Op::Max, length, out.integer(Type::I64, 0))));
      trips = out.binary(Op::Mul, trips, extents.back());
    }

    const Id loop = out.begin_parallel(std::array{zero, trips}, in.block_size(id));
    Id rest = Module::argument(loop, 0);
    for (std::size_t axis = extents.size(); axis-- > 0;) {
      const Id position = axis == 0 ? rest : split(rest, extents[axis]);
      const Id begin = bounds[2 * axis];
      bind(Module::argument(id, axis),
           out.binary(Op::Add, out.cast(out.type(begin), position), begin));
    }
    rewrite_range(in.first_region(id));
    out.end_loop();
  }

  // Divides `rest` by `extent` in place, and returns the remainder.
  Id split(Id& rest, Id extent) {
    const Id whole = rest;
    rest = out.binary(Op::Div, whole, extent);
    if (out.module().constant(extent)) return out.binary(Op::Rem, whole, extent);
    return out.binary(Op::Sub, whole, out.binary(Op::Mul, rest, extent));
  }

  bool flatten_ = false;
};

}  // namespace

Module flatten_loops(const Module& module) { return FlattenLoops(module).run(); }

}  // namespace taichi_like::codegen
