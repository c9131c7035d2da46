#include "codegen/fusion/sweeps.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "codegen/fusion/axis_tables.h"
#include "codegen/fusion/clocks.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;

constexpr std::int64_t kMaxAxisLength = 1 << 18;

// A loop's body, or the serial code between two loops.
struct Region {
  std::size_t member;
  Id loop;
  Range range;
};

class Finder {
 public:
  explicit Finder(Sweeps& sweeps)
      : s_(sweeps),
        is_written_(sweeps.sequence.buffers.size()),
        grid_axes_(sweeps.sequence.buffers.size()) {}

  void run() {
    find_grid();
    for (std::size_t member = 0; member < s_.sequence.members.size(); ++member) {
      const Module& m = module(member);
      Id begin = 0;
      for (const Id loop : s_.sequence.members[member].outline->loops()) {
        add_stages({member, kNoId, {begin, loop}});
        add_stages({member, loop, m.first_region(loop)});
        begin = m.next(loop);
      }
      add_stages({member, kNoId, {begin, m.size()}});
    }
    for (std::size_t axis = 0; axis < s_.rank(); ++axis) {
      const auto differs = [&](const Plane& plane) { return plane.cells[axis] != s_.domain[axis]; };
      if (s_.wraps[axis] && std::ranges::any_of(s_.planes, differs))
        throw Obstacle("an index wraps around, and the fields differ in shape");
      for (const Plane& plane : s_.planes) {
        const std::int64_t next =
            axis + 1 < s_.rank() ? stride_of(plane.buffer, plane.axes[axis + 1]) : 1;
        s_.is_regular &=
            stride_of(plane.buffer, plane.axes[axis]) >= std::max<std::int64_t>(next, 1);
      }
    }
  }

 private:
  const Module& module(std::size_t member) const {
    return s_.sequence.members[member].outline->module;
  }
  AxisTables& tables(std::size_t member) {
    return tables_.try_emplace(&module(member), module(member)).first->second;
  }
  BufferId buffer_of(std::size_t member, Id access) const {
    return s_.sequence.members[member].buffers[module(member)[access].ref];
  }
  [[noreturn]] void refuse(std::size_t member, Id access, std::string_view verb,
                           std::string_view how) const {
    const Module& m = module(member);
    throw Obstacle(at_place(
        fmt::format("{} {} `{}` {}", m.signature.name, verb, m.buffer(m[access].ref).name, how), m,
        m[access]));
  }

  Cells cells_of(BufferId id, std::uint32_t axis) const {
    const Buffer& buffer = s_.sequence.buffers[id];
    const std::int64_t origin = buffer.origin.empty() ? 0 : buffer.origin[axis];
    return {origin, origin + buffer.shape[axis]};
  }

  // A buffer's grid axes are those on which some index is not a constant.
  void find_grid() {
    std::vector<std::set<std::uint32_t>> varying(grid_axes_.size());
    for (std::size_t member = 0; member < s_.sequence.members.size(); ++member) {
      const Module& m = module(member);
      for (Id id = 0; id < m.size(); ++id) {
        for (std::uint32_t axis = 0; m.op(id) == Op::Parallel && axis < m.rank(id); ++axis) {
          if (constant_extent(m, id, axis) > kMaxAxisLength)
            throw Obstacle(fmt::format("a loop has an axis of more than {}", kMaxAxisLength));
        }
        if (!is_access(m.op(id))) continue;
        if (m.op(id) == Op::Store) is_written_[buffer_of(member, id)] = true;
        const Ids indices = m.access(id).indices;
        for (std::uint32_t axis = 0; axis < indices.size(); ++axis) {
          if (!m.constant(indices[axis])) varying[buffer_of(member, id)].insert(axis);
        }
      }
    }
    for (BufferId id = 0; id < varying.size(); ++id)
      grid_axes_[id].assign(varying[id].begin(), varying[id].end());
    follow_memory();
    for (BufferId id = 0; id < varying.size(); ++id) {
      if (is_written_[id]) cover(id);
    }
    if (s_.domain.empty()) throw Obstacle("the kernels write nothing");
    s_.wraps.resize(s_.rank());
  }

  // The stride of an axis, or 0 if it has several, as in a layout of blocks.
  std::int64_t stride_of(BufferId id, std::uint32_t axis) const {
    const std::vector<Digit>& digits = s_.sequence.buffers[id].digits;
    const bool is_plain = std::ranges::count(digits, axis, &Digit::axis) == 1;
    return is_plain ? std::ranges::find(digits, axis, &Digit::axis)->stride : 0;
  }

  // Orders the grid's axes as the first written buffer has them in memory.
  void follow_memory() {
    const auto first =
        static_cast<BufferId>(std::ranges::find(is_written_, true) - is_written_.begin());
    if (first == is_written_.size()) return;
    std::vector<std::size_t> order(grid_axes_[first].size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::size_t k) { return stride_of(first, grid_axes_[first][k]); });
    for (std::vector<std::uint32_t>& axes : grid_axes_) {
      const std::vector<std::uint32_t> given = axes;
      for (std::size_t k = 0; axes.size() == order.size() && k < axes.size(); ++k)
        axes[k] = given[order[k]];
    }
  }

  void cover(BufferId id) {
    const std::vector<std::uint32_t>& axes = grid_axes_[id];
    if (axes.size() < 2 || axes.size() > 3 || (!s_.domain.empty() && axes.size() != s_.rank())) {
      throw Obstacle(
          fmt::format("`{}` is written between the sweeps, and does not lie on their grid",
                      s_.sequence.buffers[id].name));
    }
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const Cells own = cells_of(id, axes[axis]);
      if (s_.domain.size() == axis) s_.domain.push_back(own);
      Cells& all = s_.domain[axis];
      all = {std::min(all.begin, own.begin), std::max(all.end, own.end)};
      if (all.size() > kMaxAxisLength || std::abs(all.begin) > kSmallSpan)
        throw Obstacle(fmt::format("a field has an axis of more than {}", kMaxAxisLength));
    }
  }

  // Nothing unless the access has a constant component, and its other axes are in range.
  std::optional<std::vector<Plane>> planes_of(std::size_t member, Id id) const {
    const Module& m = module(member);
    const Access access = m.access(id);
    const BufferId buffer = buffer_of(member, id);
    const auto component = m.integer(access.component);
    if (!component || *component < 0 || grid_axes_[buffer].size() != s_.rank() ||
        *component + access.count > s_.sequence.buffers[buffer].components) {
      return std::nullopt;
    }
    Plane plane{buffer, grid_axes_[buffer], {}, *component};
    for (std::uint32_t axis = 0; axis < access.indices.size(); ++axis) {
      const bool is_grid = std::ranges::count(plane.axes, axis) != 0;
      plane.indices.push_back(is_grid ? 0 : m.integer(access.indices[axis]).value_or(0));
      if (is_grid) plane.cells.push_back(cells_of(buffer, axis));
      if (!is_grid && !cells_of(buffer, axis).contains(plane.indices.back())) return std::nullopt;
    }
    std::vector<Plane> planes(access.count, plane);
    for (std::uint32_t k = 0; k < access.count; ++k) planes[k].component += k;
    return planes;
  }

  std::vector<PlaneId> number(const std::vector<Plane>& planes) {
    std::vector<PlaneId> numbers;
    for (const Plane& plane : planes) {
      numbers.push_back(std::ranges::find(s_.planes, plane) - s_.planes.begin());
      if (numbers.back() == s_.planes.size()) s_.planes.push_back(plane);
    }
    return numbers;
  }

  Values grid_indices(std::size_t member, Id access) const {
    Values indices;
    for (const std::uint32_t axis : grid_axes_[buffer_of(member, access)])
      indices.push_back(module(member).access(access).indices[axis]);
    return indices;
  }

  void add_stages(const Region& region) {
    const Module& m = module(region.member);
    std::vector<Stage> stages;
    for (Id id = region.range.begin; id < region.range.end; ++id) {
      if (m.op(id) != Op::Store) continue;
      const auto planes = planes_of(region.member, id);
      if (!planes) refuse(region.member, id, "writes", "at a component that is not a constant");
      auto stage = std::ranges::find_if(stages, [&](const Stage& other) {
        return grid_indices(region.member, other.writes[0].store) ==
               grid_indices(region.member, id);
      });
      if (stage == stages.end())
        stage = stages.insert(stage, {region.member, region.loop, place(region, id)});
      stage->writes.push_back({id, number(*planes)});
    }
    for (Stage& stage : stages) study(region, stage);
    require_independent(stages);
    s_.stages.insert(s_.stages.end(), stages.begin(), stages.end());
  }

  std::vector<Placement> place(const Region& region, Id store) const {
    const Module& m = module(region.member);
    std::vector<Placement> axes;
    std::set<std::uint32_t> used;
    for (const Id index : grid_indices(region.member, store)) {
      const auto [root, shift] = peel(m, index);
      if (root == kNoId) {
        axes.push_back({Placement::kFace, shift, {shift, shift + 1}});
        continue;
      }
      const std::uint32_t axis = root - region.loop - 1;
      if (m.op(root) != Op::Argument || !used.insert(axis).second)
        refuse(region.member, store, "writes", "at an index that is not a loop's plus a constant");
      const std::int64_t begin =
          m.integer(m.operand(region.loop, std::size_t{2} * axis)).value_or(0);
      const std::int64_t length = constant_extent(m, region.loop, axis).value_or(0);
      if (std::abs(begin) > kSmallSpan) refuse(region.member, store, "writes", "at huge indices");
      axes.push_back({axis, shift, {begin + shift, begin + shift + length}});
    }
    if (region.loop != kNoId && used.size() != m.rank(region.loop))
      refuse(region.member, store, "writes", "at one place in several iterations");
    return axes;
  }

  // Marks what the values depend on. A load may be repeated anywhere, so it needs no condition.
  void mark(std::size_t member, Values pending, std::vector<bool>& uses) {
    const Module& m = module(member);
    while (!pending.empty()) {
      const Id id = pending.back();
      pending.pop_back();
      if (uses[id]) continue;
      uses[id] = true;
      const Values inputs = tables(member).inputs(id);
      pending.insert(pending.end(), inputs.begin(), inputs.end());
      if (m.op(id) == Op::Result && m.op(m[id].ref) == Op::Load) pending.push_back(m[id].ref);
      if (m.op(id) == Op::Load)
        pending.insert(pending.end(), m.operands(id).begin(), m.operands(id).end());
    }
  }

  Values conditions_around(std::size_t member, Id id) {
    const Module& m = module(member);
    Values conditions;
    while ((id = tables(member).parent(id)) != kNoId && m.op(id) == Op::If)
      conditions.push_back(m.operand(id, 0));
    return conditions;
  }

  void study(const Region& region, Stage& stage) {
    const Module& m = module(stage.member);
    stage.uses.resize(m.size());
    for (const Write& write : stage.writes)
      mark(stage.member, conditions_around(stage.member, write.store), stage.uses);
    stage.is_unconditional = std::ranges::count(stage.uses, true) == 0;
    stage.is_steady = true;
    for (Id id = 0; id < m.size(); ++id) {
      const bool may_change = m.op(id) == Op::Param ||
                              (m.op(id) == Op::Load && is_written_[buffer_of(stage.member, id)]);
      stage.is_steady &= !(stage.uses[id] && may_change);
    }
    for (const Write& write : stage.writes) {
      const Ids values = m.access(write.store).values;
      mark(stage.member, {values.begin(), values.end()}, stage.uses);
    }
    // Marking a load's conditions may find more loads, which come earlier.
    for (Id id = m.size(); id-- > 0;) {
      if (m.op(id) == Op::Load && stage.uses[id])
        mark(stage.member, conditions_around(stage.member, id), stage.uses);
    }
    for (Id id = 0; id < m.size(); ++id) {
      if (m.op(id) != Op::Load || !stage.uses[id]) continue;
      const bool is_inside = region.range.begin <= id && id < region.range.end;
      if (auto read = is_inside ? read_of(stage, id) : std::nullopt) {
        stage.reads.push_back(*std::move(read));
      } else if (is_written_[buffer_of(stage.member, id)]) {
        refuse(stage.member, id, "reads",
               fmt::format("at an index that depends on data or on another axis, or is more than "
                           "{} from the one that it writes",
                           Sweeps::kMaxReach));
      }
    }
  }

  // Calls visit(cell, index) for each of the stage's cells along an axis at which an access may
  // run. Returns false if its index there depends on anything else.
  template <class Visit>
  bool each_cell(const Stage& stage, Id access, std::size_t axis, const Visit& visit) {
    AxisTables& known = tables(stage.member);
    const Placement& at = stage.axes[axis];
    const Id index = grid_indices(stage.member, access)[axis];
    if (at.loop_axis == Placement::kFace) {
      const auto constant = module(stage.member).integer(index);
      if (constant) visit(at.cells.begin, *constant);
      return constant.has_value();
    }
    if (!known.is_known(index) || (known.axes_of(index) & ~(Axes{1} << at.loop_axis)) != 0)
      return false;
    const AxisTables::Flags runs = known.may_run(access, stage.loop, at.loop_axis);
    const std::vector<Constant>& indices = known.values(index, stage.loop, at.loop_axis);
    for (std::size_t k = 0; k < runs.size(); ++k) {
      if (runs[k]) visit(at.cells.begin + static_cast<std::int64_t>(k), indices[k].as_int());
    }
    return true;
  }

  std::optional<Read> read_of(const Stage& stage, Id load) {
    const auto planes = planes_of(stage.member, load);
    if (!planes) return std::nullopt;
    Read read{load};
    read.is_own =
        grid_indices(stage.member, load) == grid_indices(stage.member, stage.writes[0].store);
    std::vector<bool> wraps = s_.wraps;
    for (std::size_t axis = 0; axis < s_.rank(); ++axis) {
      const Cells own = planes->front().cells[axis];
      const Cells& all = s_.domain[axis];
      std::vector<Shift>& shifts = read.shifts.emplace_back();
      bool is_near = all.begin <= own.begin && own.end <= all.end;
      bool may_leave = false;
      const auto note = [&](std::int64_t cell, std::int64_t index) {
        const std::int64_t difference = std::clamp(index, -2 * kSmallSpan, 2 * kSmallSpan) - cell;
        const bool has_wrapped = std::abs(difference) > Sweeps::kMaxReach;
        const std::int64_t turn = difference < 0 ? all.size() : -all.size();
        const std::int64_t offset = difference + (has_wrapped ? turn : 0);
        is_near &= std::abs(offset) <= Sweeps::kMaxReach;
        if (!is_near) return;
        if (has_wrapped) wraps[axis] = true;
        may_leave |= !own.contains(index);
        auto shift = std::ranges::find(shifts, difference, &Shift::difference);
        if (shift == shifts.end()) shift = shifts.insert(shift, {difference, offset, {cell, cell}});
        shift->cells.end = cell + 1;
      };
      if (!each_cell(stage, load, axis, note) || !is_near) return std::nullopt;
      if (shifts.empty()) shifts.emplace_back();
      read.may_leave.push_back(may_leave);
    }
    s_.wraps = std::move(wraps);
    read.planes = number(*planes);
    return read;
  }

  // Whether two accesses have no index in common along some axis.
  bool are_disjoint(const Stage& a, Id first, const Stage& b, Id second) {
    for (std::size_t axis = 0; axis < s_.rank(); ++axis) {
      const Cells all = s_.domain[axis];
      std::vector<bool> touched(all.size());
      bool meets = false;
      each_cell(a, first, axis, [&](std::int64_t /*cell*/, std::int64_t index) {
        if (all.contains(index)) touched[index - all.begin] = true;
      });
      each_cell(b, second, axis, [&](std::int64_t /*cell*/, std::int64_t index) {
        meets |= all.contains(index) && touched[index - all.begin];
      });
      if (!meets) return true;
    }
    return false;
  }

  // Whether two stores write the same values wherever they meet, as at the corners of fixed walls.
  bool store_alike(std::size_t member, Id first, Id second) {
    const Module& m = module(member);
    const Access access = m.access(first);
    const auto is_fixed = [&](Id value) {
      return is_ambient(m.op(value)) || tables(member).parent(value) == kNoId;
    };
    return access.component == m.access(second).component &&
           std::ranges::equal(access.values, m.access(second).values) &&
           std::ranges::all_of(access.values, is_fixed);
  }

  // The stages of one region may then run in any order, and so may their cells.
  void require_independent(const std::vector<Stage>& stages) {
    for (const Stage& writer : stages) {
      for (const Write& write : writer.writes) {
        const auto check = [&](const Stage& other, Id access, const std::vector<PlaneId>& planes) {
          const bool shares = std::ranges::find_first_of(planes, write.planes) != planes.end();
          if (shares && !are_disjoint(writer, write.store, other, access)) {
            refuse(writer.member, write.store, "writes",
                   "at an element that another iteration or statement may use. Give each side of a "
                   "boundary a loop of its own, or leave out the corners");
          }
        };
        for (const Stage& other : stages) {
          for (const Read& read : other.reads) {
            if (&other != &writer || !read.is_own) check(other, read.load, read.planes);
          }
          for (const Write& second : other.writes) {
            if (&other != &writer && !store_alike(writer.member, write.store, second.store))
              check(other, second.store, second.planes);
          }
        }
      }
    }
  }

  Sweeps& s_;
  std::vector<bool> is_written_;
  std::vector<std::vector<std::uint32_t>> grid_axes_;
  std::map<const Module*, AxisTables> tables_;
};

}  // namespace

bool Stage::is_face() const {
  return std::ranges::count(axes, Placement::kFace, &Placement::loop_axis) != 0;
}

double Stage::cell_count() const {
  double count = 1;
  for (const Placement& axis : axes) count *= static_cast<double>(axis.cells.size());
  return count;
}

Sweeps::Sweeps(Sequence launches) : sequence(std::move(launches)) {
  take_out_clocks(sequence);
  Finder(*this).run();
}

std::size_t Sweeps::sweep_count() const {
  return stages.size() - std::ranges::count_if(stages, &Stage::is_face);
}

double Sweeps::plain_traffic() const {
  double bytes = 0;
  for (const Stage& stage : stages) {
    std::set<std::pair<PlaneId, bool>> moved;
    for (const Read& read : stage.reads) {
      for (const PlaneId plane : read.planes) moved.emplace(plane, false);
    }
    for (const Write& write : stage.writes) {
      for (const PlaneId plane : write.planes) moved.emplace(plane, true);
    }
    for (const auto& [plane, is_write] : moved)
      bytes += stage.cell_count() * byte_size(sequence.buffers[planes[plane].buffer].type);
  }
  return bytes;
}

}  // namespace taichi_like::codegen::fusion
