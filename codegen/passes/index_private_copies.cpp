// Turns the indices of a private scatter copy into the number of a cell, and marks that cell's tile
// so that the runtime knows where to look. Only the first cell of a stencil is marked: the runtime
// looks as far from it as the others reach.
#include <map>
#include <set>
#include <utility>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/index_tests.h"
#include "codegen/passes/passes.h"
#include "runtime/launch_abi.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

using Offsets = std::vector<std::int64_t>;

class IndexPrivateCopies : public Rewriter {
 public:
  explicit IndexPrivateCopies(const Module& module) : Rewriter(module) {
    for (Buffer& buffer : out.signature().buffers) {
      if (!buffer.targets.empty()) buffer.rank = 1;
    }
  }

 private:
  void rewrite_range(Range range) override {
    auto outer = marked_;
    Rewriter::rewrite_range(range);
    marked_ = std::move(outer);
  }

  void rewrite(Id id) override {
    if (in.op(id) != Op::Atomic || in.buffer(in[id].ref).targets.empty()) return copy(id);
    const Access access = in.access(id);
    const Buffer& cells = in.buffer(access.buffer);
    const auto target = static_cast<BufferId>(cells.targets.front());
    // The constant parts are kept apart, so that a stencil shares one base.
    Id base = number(0);
    Id distance = number(0);
    Offsets offsets;
    for (std::uint32_t axis = 0; axis < cells.rank; ++axis) {
      if (is_left_out(cells.slice, axis)) continue;
      const auto [root, offset] = peel(in, access.indices[axis]);
      const auto extend = [&](Id high, Id low) {
        const Id extent = out.cast(Type::I32, out.extent(target, axis));
        return out.binary(Op::Add, out.binary(Op::Mul, high, extent), out.cast(Type::I32, low));
      };
      offsets.push_back(offset - origin_of(in.buffer(target), axis));
      base = extend(base, root == kNoId ? number(0) : map(root));
      distance = extend(distance, number(offsets.back()));
    }
    const Id cell = out.binary(Op::Add, base, distance);
    mark(access.buffer, base, cell, std::move(offsets));
    const Values values = map(access.values);
    bind_results(id, out.atomic(Op::Add, access.buffer, {&cell, 1}, map(access.component), values,
                                Strategy::Private));
  }

  void mark(BufferId cells, Id base, Id cell, Offsets offsets) {
    const auto [first, is_new] = marked_.try_emplace({cells, base}, offsets);
    for (std::size_t axis = 0; axis < offsets.size(); ++axis) offsets[axis] -= first->second[axis];
    if (reached_.emplace(cells, offsets).second) {
      Offsets& reach = out.signature().buffers[cells].reach;
      reach.insert(reach.end(), offsets.begin(), offsets.end());
    }
    if (!is_new) return;
    const Id tile = out.binary(Op::Shr, cell, number(abi::kScatterTileShift));
    const Id one = out.integer(Type::U8, 1);
    out.store(cells + 1, {&tile, 1}, number(0), {&one, 1});
  }

  Id number(std::int64_t value) { return out.integer(Type::I32, value); }

  std::map<std::pair<BufferId, Id>, Offsets> marked_;  // by copy and base, in the open regions
  std::set<std::pair<BufferId, Offsets>> reached_;
};

}  // namespace

Module index_private_copies(const Module& module) { return IndexPrivateCopies(module).run(); }

}  // namespace taichi_like::codegen
