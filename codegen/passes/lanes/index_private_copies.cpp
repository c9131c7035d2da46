// Linearises the indices of a private scatter copy, and marks the cell's tile as dirty so that the
// runtime merges it. Only the first cell of a stencil is marked: Buffer::reach tells the runtime
// the offsets of the others. A loop that walks along a row marks its tiles before it starts, so
// that LLVM can vectorise it.
#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "codegen/analysis/index_tests.h"
#include "codegen/analysis/operands.h"
#include "codegen/analysis/row_walks.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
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

  struct Cell {
    Id base;
    Id number;
    Offsets offsets;
  };

  bool updates_copy(Id id) const {
    return in.op(id) == Op::Atomic && !in.buffer(in[id].ref).targets.empty();
  }

  void rewrite(Id id) override {
    if (in.op(id) == Op::Task) has_lanes_ = in.plan(id).lanes > 1;
    if (in.op(id) == Op::For && !has_lanes_ && is_row_walk(in, id)) {
      for (Id inner = id; inner < in[id].ref; ++inner) {
        if (updates_copy(inner)) mark_row(id, inner);
      }
    }
    if (!updates_copy(id)) return copy(id);
    const Access access = in.access(id);
    const Cell cell = cell_of(access);
    if (!walking_.contains(id)) mark(access.buffer, cell);
    const Values values = map(access.values);
    bind_results(id, out.atomic(Op::Add, access.buffer, {&cell.number, 1}, map(access.component),
                                values, Strategy::Private));
  }

  Cell cell_of(const Access& access) {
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
    return {base, out.binary(Op::Add, base, distance), std::move(offsets)};
  }

  void mark(BufferId cells, Cell cell) {
    const auto [first, is_new] = marked_.try_emplace({cells, cell.base}, cell.offsets);
    for (std::size_t axis = 0; axis < cell.offsets.size(); ++axis)
      cell.offsets[axis] -= first->second[axis];
    reach(cells, cell.offsets);
    if (is_new) mark_tile(cells, tile_of(cell));
  }

  // Consecutive iterations update adjacent cells, so the first and the last bound the dirty tiles.
  void mark_row(Id loop, Id atomic) {
    const Access access = in.access(atomic);
    const Id index = Module::argument(loop, 0);
    Values steps = steps_to(in, loop, access.indices);
    std::erase(steps, index);
    if (!std::ranges::all_of(steps, [&](Id step) { return is_pure(in.op(step)); })) return;
    walking_.insert(atomic);
    const auto tile_in_iteration = [&](Id iteration) {
      bind(index, iteration);
      for (const Id step : steps) copy(step);
      const Cell cell = cell_of(access);
      reach(access.buffer, Offsets(cell.offsets.size()));
      return tile_of(cell);
    };
    const Values bounds = map(in.operands(loop).first(2));
    out.begin_if(out.binary(Op::Lt, bounds[0], bounds[1]));
    const Id first = tile_in_iteration(bounds[0]);
    const Id last =
        tile_in_iteration(out.binary(Op::Sub, bounds[1], out.integer(in.type(index), 1)));
    if (constant_trips(in, loop).value_or(kUnknownTrips) <= 1 << abi::kScatterTileShift) {
      mark_tile(access.buffer, first);
      mark_tile(access.buffer, last);
    } else {
      const Id end = out.binary(Op::Add, out.binary(Op::Max, first, last), number(1));
      const Id tiles = out.begin_for(std::array{out.binary(Op::Min, first, last), end});
      mark_tile(access.buffer, Module::argument(tiles, 0));
      out.end_loop();
    }
    out.end_if();
  }

  void reach(BufferId cells, const Offsets& offsets) {
    if (!reached_.emplace(cells, offsets).second) return;
    Offsets& all = out.signature().buffers[cells].reach;
    all.insert(all.end(), offsets.begin(), offsets.end());
  }

  Id tile_of(const Cell& cell) {
    return out.binary(Op::Shr, cell.number, number(abi::kScatterTileShift));
  }

  void mark_tile(BufferId cells, Id tile) {
    const Id one = out.integer(Type::U8, 1);
    out.store(cells + 1, {&tile, 1}, number(0), {&one, 1});
  }

  Id number(std::int64_t value) { return out.integer(Type::I32, value); }

  std::map<std::pair<BufferId, Id>, Offsets> marked_;  // by copy and base, in the open regions
  std::set<std::pair<BufferId, Offsets>> reached_;
  std::set<Id> walking_;  // atomics whose tiles are marked before their loop
  bool has_lanes_ = false;
};

}  // namespace

Module index_private_copies(const Module& module) { return IndexPrivateCopies(module).run(); }

}  // namespace taichi_like::codegen
