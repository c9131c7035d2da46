#include "codegen/fusion/stage_cell.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;

class StageCell : public Rewriter {
 public:
  StageCell(const Sweeps& sweeps, const Stage& stage, const InteriorStage& known, Ids cell,
            const Neighbour& neighbour, Builder& output)
      : Rewriter(sweeps.module_of(stage), output),
        s_(sweeps),
        stage_(stage),
        known_(known),
        cell_(cell),
        neighbour_(neighbour),
        condition_(out.boolean(true)) {}

  std::map<PlaneId, Update> compute() {
    const std::uint32_t first_param = s_.sequence.first_param(stage_.member);
    for (Id id = 0; id < in.size(); ++id) {
      if (in.op(id) == Op::Param) bind(id, out.param(first_param + in[id].ref));
    }
    for (std::size_t axis = 0; axis < cell_.size(); ++axis) {
      const Placement& at = stage_.axes[axis];
      if (at.loop_axis == Placement::kFace) continue;
      const Id index = Module::argument(stage_.loop, at.loop_axis);
      bind(index, out.cast(in.type(index), out.binary(Op::Sub, cell_[axis], number(at.shift))));
    }
    rewrite_range(in.top_level());
    return std::move(updates_);
  }

 private:
  Id number(std::int64_t value) { return out.integer(Type::I32, value); }

  Location map_location(Location /*location*/) override { return {}; }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (op == Op::Parallel) {
      if (id == stage_.loop) rewrite_range(in.first_region(id));
    } else if (op == Op::If) {
      flatten(id);
    } else if (op == Op::Store) {
      const auto write = std::ranges::find(stage_.writes, id, &Write::store);
      if (write != stage_.writes.end()) note(*write);
    } else if (const auto test = known_.tests.find(id); test != known_.tests.end()) {
      bind(id, out.boolean(test->second));
    } else if (stage_.uses[id]) {
      op == Op::Load ? load(id) : copy(id);
    }
  }

  void flatten(Id branch) {
    const Id test = in.operand(branch, 0);
    // Nothing in the branches depends on a test that the stage does not use.
    const Id holds = stage_.uses[test] || is_ambient(in.op(test)) ? map(test) : out.boolean(true);
    const Id outer = condition_;
    condition_ = out.binary(Op::And, outer, holds);
    rewrite_range(in.first_region(branch));
    condition_ = out.binary(Op::And, outer, out.unary(Op::Not, holds));
    rewrite_range(in.second_region(branch));
    condition_ = outer;
    for (std::size_t k = 0; k < in[branch].count; ++k) {
      if (!stage_.uses[in.result(branch, k)]) continue;
      bind(in.result(branch, k), out.select(holds, map(in.operand(in.first_region(branch).end, k)),
                                            map(in.operand(in[branch].ref, k))));
    }
  }

  void note(const Write& write) {
    const Values values = map(in.access(write.store).values);
    for (std::size_t k = 0; k < values.size(); ++k) {
      const auto [found, is_new] = updates_.try_emplace(write.planes[k], condition_, values[k]);
      Update& update = found->second;
      if (is_new) continue;
      update = {out.binary(Op::Or, update.happens, condition_),
                out.select(condition_, values[k], update.value)};
    }
  }

  void load(Id id) {
    const auto read = std::ranges::find(stage_.reads, id, &Read::load);
    if (read == stage_.reads.end())
      return copy_access(id, s_.sequence.members[stage_.member].buffers[in[id].ref],
                         in[id].strategy);
    for (std::size_t k = 0; k < read->planes.size(); ++k) {
      if (!stage_.uses[in.result(id, k)]) continue;
      std::vector<std::int64_t> offsets;
      Id value = choose(*read, read->planes[k], offsets);
      if (const auto own = updates_.find(read->planes[k]); read->is_own && own != updates_.end())
        value = out.select(own->second.happens, own->second.value, value);
      bind(in.result(id, k), value);
    }
  }

  // Selects among the neighbours that the load may mean, along the axes after `offsets`.
  Id choose(const Read& read, PlaneId id, std::vector<std::int64_t>& offsets) {
    const std::size_t axis = offsets.size();
    if (axis == cell_.size()) return neighbour_(id, offsets);
    const auto at = [&](std::int64_t offset) {
      offsets.push_back(offset);
      const Id there = choose(read, id, offsets);
      offsets.pop_back();
      return there;
    };
    if (const auto sure = known_.offsets.find({read.load, axis}); sure != known_.offsets.end())
      return at(sure->second);
    const Plane& plane = s_.planes[id];
    const Id index = out.cast(Type::I32, map(in.access(read.load).indices[plane.axes[axis]]));
    const Id difference = out.binary(Op::Sub, index, cell_[axis]);
    Id value = kNoId;
    for (const Shift& shift : read.shifts[axis]) {
      if (value != kNoId && shift.offset == read.shifts[axis].front().offset) continue;
      const Id there = at(shift.offset);
      value = value == kNoId ? there
                             : out.select(out.binary(Op::Eq, difference, number(shift.difference)),
                                          there, value);
    }
    if (!s_.wraps[axis] || !read.may_leave[axis]) return value;
    const Id inside =
        out.binary(Op::And, out.binary(Op::Le, number(plane.cells[axis].begin), index),
                   out.binary(Op::Lt, index, number(plane.cells[axis].end)));
    return out.select(inside, value, out.integer(out.type(value), 0));
  }

  const Sweeps& s_;
  const Stage& stage_;
  const InteriorStage& known_;
  Ids cell_;
  const Neighbour& neighbour_;
  Id condition_;
  std::map<PlaneId, Update> updates_;
};

}  // namespace

std::map<PlaneId, Update> compute_cell(const Sweeps& sweeps, const Stage& stage,
                                       const InteriorStage& known, Ids cell,
                                       const Neighbour& neighbour, Builder& out) {
  return StageCell(sweeps, stage, known, cell, neighbour, out).compute();
}

}  // namespace taichi_like::codegen::fusion
