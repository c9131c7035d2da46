#include "codegen/fusion/interior.h"

#include <algorithm>
#include <optional>
#include <set>

#include "codegen/fusion/axis_tables.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;
using Extent = InteriorStage::Extent;

// Whatever holds throughout the middle half of an axis is taken to hold in the interior.
Cells middle_of(const Cells& all) {
  return {all.begin + (all.size() / 4), all.end - (all.size() / 4)};
}

class Survey {
 public:
  Survey(const Sweeps& sweeps, const Stage& stage, AxisTables& tables, std::vector<Cells>& box)
      : s_(sweeps), stage_(stage), m_(sweeps.module_of(stage)), tables_(tables), box_(box) {}

  InteriorStage run() {
    if (misses_middle()) return {.extent = Extent::kNone};
    for (std::size_t axis = 0; axis < s_.rank(); ++axis) {
      const Cells own = stage_.axes[axis].cells;
      if (own.begin <= middle(axis).begin && middle(axis).end <= own.end) {
        box_[axis] = overlap(box_[axis], own);
        if (stage_.axes[axis].loop_axis != Placement::kFace) survey(axis);
      } else {
        found_.extent = Extent::kSome;
      }
    }
    std::set<PlaneId> written;
    std::set<PlaneId> always;
    for (const Write& write : stage_.writes) {
      written.insert(write.planes.begin(), write.planes.end());
      if (always_runs(write.store)) always.insert(write.planes.begin(), write.planes.end());
    }
    found_.writes_every_cell = found_.extent == Extent::kAll && written == always;
    return std::move(found_);
  }

 private:
  Cells middle(std::size_t axis) const { return middle_of(s_.domain[axis]); }

  bool misses_middle() {
    for (std::size_t axis = 0; axis < s_.rank(); ++axis) {
      const Cells own = stage_.axes[axis].cells;
      if (own.end <= middle(axis).begin) {
        box_[axis].begin = std::max(box_[axis].begin, own.end);
      } else if (own.begin >= middle(axis).end) {
        box_[axis].end = std::min(box_[axis].end, own.begin);
      } else {
        continue;
      }
      return true;
    }
    return false;
  }

  // The value of `property` if it is the same throughout the middle. The box then shrinks to where
  // that stays so.
  template <class Property>
  std::optional<std::int64_t> settle(Id value, std::size_t axis, const Property& property) {
    const Placement& at = stage_.axes[axis];
    if (!tables_.is_known(value) || tables_.axes_of(value) != Axes{1} << at.loop_axis)
      return std::nullopt;
    const std::vector<Constant>& table = tables_.values(value, stage_.loop, at.loop_axis);
    const auto of = [&](std::int64_t cell) { return property(table[cell - at.cells.begin], cell); };
    Cells same{middle(axis).begin, middle(axis).begin};
    const std::int64_t usual = of(same.begin);
    while (same.end < at.cells.end && of(same.end) == usual) ++same.end;
    if (same.end < middle(axis).end) return std::nullopt;
    while (same.begin > at.cells.begin && of(same.begin - 1) == usual) --same.begin;
    box_[axis] = overlap(box_[axis], same);
    return usual;
  }

  void survey(std::size_t axis) {
    const auto truth = [](Constant test, std::int64_t /*cell*/) { return test.as_int(); };
    for (Id id = 0; id < m_.size(); ++id) {
      if (!stage_.uses[id] || m_.type(id) != Type::U1) continue;
      if (const auto holds = settle(id, axis, truth)) found_.tests[id] = *holds != 0;
    }
    for (const Read& read : stage_.reads) {
      const Plane& plane = s_.planes[read.planes.front()];
      // An index out of range counts as a change.
      const auto offset = [&](Constant index, std::int64_t cell) {
        return plane.cells[axis].contains(index.as_int()) ? index.as_int() - cell : kSmallSpan;
      };
      const auto usual = settle(m_.access(read.load).indices[plane.axes[axis]], axis, offset);
      if (usual && std::ranges::count(read.shifts[axis], *usual, &Shift::offset) != 0)
        found_.offsets[{read.load, axis}] = *usual;
    }
  }

  std::optional<bool> truth_of(Id test) const {
    if (const auto known = found_.tests.find(test); known != found_.tests.end())
      return known->second;
    if (const auto constant = m_.integer(test)) return *constant != 0;
    const Op op = m_.op(test);
    const Values inputs = tables_.inputs(test);
    if (op != Op::Not && op != Op::And && op != Op::Or && inputs.size() != 3) return std::nullopt;
    const auto first = truth_of(inputs[0]);
    if (!first) return std::nullopt;
    if (op == Op::Not) return !*first;
    if (inputs.size() == 3) return truth_of(inputs[*first ? 1 : 2]);
    return *first == (op == Op::Or) ? first : truth_of(inputs[1]);
  }

  bool always_runs(Id store) const {
    for (Id branch = tables_.parent(store); branch != kNoId && m_.op(branch) == Op::If;
         branch = tables_.parent(branch)) {
      if (truth_of(m_.operand(branch, 0)) != (store < m_.first_region(branch).end)) return false;
    }
    return true;
  }

  const Sweeps& s_;
  const Stage& stage_;
  const Module& m_;
  AxisTables& tables_;
  std::vector<Cells>& box_;
  InteriorStage found_;
};

}  // namespace

Interior::Interior(const Sweeps& sweeps) : box(sweeps.domain) {
  for (const Plane& plane : sweeps.planes) {
    for (std::size_t axis = 0; axis < box.size(); ++axis)
      box[axis] = overlap(box[axis], plane.cells[axis]);
  }
  std::map<const Module*, AxisTables> tables;
  for (const Stage& stage : sweeps.stages) {
    const Module& m = sweeps.module_of(stage);
    stages[&stage] = Survey(sweeps, stage, tables.try_emplace(&m, m).first->second, box).run();
  }
}

}  // namespace taichi_like::codegen::fusion
