// Turns a scatter at constant offsets from a loop's indices, as in a stencil's adjoint, into a
// separate gather loop over the target. Each element recomputes its neighbours' contributions, so
// it needs no atomic and no private copy:
//
//   parallel (%i = 1 to 9) {              parallel (%p = 0 to 10) {
//     g[i - 1] += f(i)             =>       g[p] += (f(p + 1) if 1 <= p + 1 < 9) +
//     g[i + 1] += h(i)                              (h(p - 1) if 1 <= p - 1 < 9)
//     the rest                            }
//   }                                     parallel (%i = 1 to 9) { the rest }
//
// An axis may be periodic. The new loop runs first, since the rest may overwrite what f and h read.
#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/footprint.h"
#include "codegen/analysis/index_tests.h"
#include "codegen/analysis/operands.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

using Offsets = std::vector<std::int64_t>;  // by axis of the loop

constexpr std::size_t kMaxPoints = 27;
constexpr std::uint32_t kMaxComponents = 16;
constexpr std::int64_t kShortSpread = 8;

struct Step {
  std::int64_t offset;
  bool wraps;
};

// The additions at one offset of the stencil.
struct Point {
  Values atomics;
  std::set<Id> slice;  // their backward slice within the loop, with its enclosing ifs
};

struct Stencil {
  Id first;                           // an atomic
  std::vector<std::uint32_t> places;  // the target's axis for each of the loop's
  std::map<Offsets, Point> points;
  std::vector<bool> wraps;  // by axis of the loop
  // How far the additions reach past the loop's bounds.
  Offsets lowest;
  Offsets highest;
};

class StencilFinder {
 public:
  StencilFinder(const Module& module, Id loop, const Costs& costs)
      : m_(module), loop_(loop), costs_(costs), footprint_(module, loop) {
    Values open{loop};
    for (Id id = loop + 1; id < m_[loop].ref; ++id) {
      parents_.push_back(open.back());
      if (is_region(m_.op(id))) open.push_back(id);
      if (m_[open.back()].ref == id) open.pop_back();
    }
  }

  std::vector<Stencil> find(const Uses& uses) const {
    std::vector<Stencil> found;
    for (const auto& [buffer, accesses] : footprint_.accesses()) {
      if (m_.buffer(buffer).may_alias) return {};
      for (const Values& group : footprint_.disjoint_groups(accesses)) {
        if (m_[group.front()].combine != Op::Add || !only_accumulate(m_, group, uses) ||
            footprint_.is_owned(group)) {
          continue;
        }
        auto stencil = shape_of(group);
        if (stencil && is_compact(*stencil) && cannot_fault(*stencil) && add_slices(*stencil))
          found.push_back(*std::move(stencil));
      }
    }
    return found;
  }

 private:
  // Each axis of the loop must index an axis of the target. The other indices must be invariant.
  std::optional<Stencil> shape_of(Ids atomics) const {
    const Access first = m_.access(atomics.front());
    const Buffer& target = m_.buffer(first.buffer);
    if (target.components > kMaxComponents || bit_width(target.type) < 32 ||
        target.index_type != Type::I32) {
      return std::nullopt;
    }
    Stencil stencil{atomics.front()};
    for (std::uint32_t axis = 0; axis < m_.rank(loop_); ++axis) {
      const auto place = std::ranges::find_if(
          first.indices, [&](Id index) { return step_along(axis, index).has_value(); });
      if (place == first.indices.end()) return std::nullopt;
      stencil.places.push_back(static_cast<std::uint32_t>(place - first.indices.begin()));
    }
    stencil.wraps.resize(m_.rank(loop_));
    stencil.lowest.assign(m_.rank(loop_), std::numeric_limits<std::int64_t>::max());
    stencil.highest.assign(m_.rank(loop_), std::numeric_limits<std::int64_t>::min());
    for (const Id id : atomics) {
      if (!add_atomic(id, stencil)) return std::nullopt;
    }
    for (std::uint32_t axis = 0; axis < m_.rank(loop_); ++axis) {
      if (stencil.wraps[axis] && (stencil.lowest[axis] != 0 || stencil.highest[axis] != 0))
        return std::nullopt;
    }
    return stencil;
  }

  // Matches the loop's index plus a constant, optionally modulo the length of the axis.
  std::optional<Step> step_along(std::uint32_t axis, Id index) const {
    const Id end = m_.operand(loop_, (2 * axis) + 1);
    const bool wraps = m_.op(index) == Op::Mod && m_.operand(index, 1) == end &&
                       m_.integer(m_.operand(loop_, 2 * axis)) == 0;
    auto [root, offset] = peel(m_, wraps ? m_.operand(index, 0) : index);
    if (root != Module::argument(loop_, axis)) return std::nullopt;
    const std::int64_t period = wraps ? m_.integer(end).value_or(0) : 0;
    if (2 * offset > period) offset -= period;
    return Step{offset, wraps};
  }

  bool add_atomic(Id atomic, Stencil& stencil) const {
    const Access access = m_.access(atomic);
    const std::int64_t component = m_.integer(access.component).value_or(-1);
    if (component < 0 || component + access.count > m_.buffer(access.buffer).components)
      return false;
    for (std::uint32_t place = 0; place < access.indices.size(); ++place) {
      if (std::ranges::count(stencil.places, place) != 0) continue;
      const Shifted index = peel(m_, access.indices[place]);
      const Shifted model = peel(m_, m_.access(stencil.first).indices[place]);
      if (index.root != model.root || index.offset != model.offset ||
          !footprint_.is_invariant(access.indices[place])) {
        return false;
      }
    }
    Offsets offsets;
    for (std::uint32_t axis = 0; axis < stencil.places.size(); ++axis) {
      const auto step = step_along(axis, access.indices[stencil.places[axis]]);
      if (!step) return false;
      offsets.push_back(step->offset);
      if (step->wraps) stencil.wraps[axis] = true;
      const std::int64_t reach = step->wraps ? 0 : step->offset;
      stencil.lowest[axis] = std::min(stencil.lowest[axis], reach);
      stencil.highest[axis] = std::max(stencil.highest[axis], reach);
    }
    stencil.points[offsets].atomics.push_back(atomic);
    return true;
  }

  // The new loop's range must not be much larger than the old one's.
  bool is_compact(const Stencil& stencil) const {
    for (std::size_t axis = 0; axis < stencil.places.size(); ++axis) {
      const std::int64_t spread = stencil.highest[axis] - stencil.lowest[axis];
      if (spread > std::max(kShortSpread, constant_extent(m_, loop_, axis).value_or(0) / 4))
        return false;
    }
    return stencil.points.size() <= kMaxPoints;
  }

  // A fault must name the line of the out-of-range addition, which a gather cannot do.
  bool cannot_fault(const Stencil& stencil) const {
    const Access access = m_.access(stencil.first);
    const Buffer& target = m_.buffer(access.buffer);
    if (target.forgiving && !target.trusted) return true;
    if (target.kind != BufferKind::Field) return false;
    for (std::uint32_t place = 0; place < target.rank; ++place) {
      const std::size_t axis = std::ranges::find(stencil.places, place) - stencil.places.begin();
      const bool moves = axis < stencil.places.size();
      const auto begin = m_.integer(moves ? m_.operand(loop_, 2 * axis) : access.indices[place]);
      const auto end = moves ? m_.integer(m_.operand(loop_, (2 * axis) + 1)) : begin;
      if (!begin || !end) return false;
      const std::int64_t first = *begin + (moves ? stencil.lowest[axis] : 0);
      const std::int64_t last = *end + (moves ? stencil.highest[axis] - 1 : 0);
      const std::int64_t origin = origin_of(target, place);
      if (first < origin || last >= origin + target.shape[place]) return false;
    }
    return true;
  }

  // Whether `first` lies in the then-part of an `if`, and `second` in its else-part.
  bool are_alternatives(Id first, Id second) const {
    Id common = second;
    while (common > first) common = parents_[common - loop_ - 1];
    const Id middle = m_.first_region(common).end;
    return m_.op(common) == Op::If && first < middle && middle < second;
  }

  // Whether a load reads the value that its element had before the loop.
  bool precedes_writes(Id load) const {
    const Values writes = footprint_.writes(footprint_.accesses().at(m_[load].ref));
    return std::ranges::all_of(writes, [&](Id write) {
      return footprint_.are_disjoint(load, write) ||
             ((load < write || are_alternatives(write, load)) &&
              footprint_.is_owned(Values{load, write}));
    });
  }

  // Builds the point's slice. Returns its cost, or nothing if it cannot run before the loop.
  std::optional<double> add_slice(Point& point) const {
    Values pending;
    const auto need = [&](Ids ids) { pending.insert(pending.end(), ids.begin(), ids.end()); };
    for (const Id atomic : point.atomics) {
      need(m_.access(atomic).values);
      pending.push_back(parents_[atomic - loop_ - 1]);
    }
    double cost = 0;
    while (!pending.empty()) {
      const Id id = pending.back();
      pending.pop_back();
      if (!m_.contains(loop_, id) || (m_.op(id) == Op::Argument && m_[id].ref == loop_) ||
          !point.slice.insert(id).second) {
        continue;
      }
      const Instruction& at = m_[id];
      if (at.op == Op::Result) {
        pending.push_back(at.ref);
        if (m_.op(at.ref) != Op::If) continue;
        const std::size_t k = id - m_.result(at.ref, 0);
        need(Values{m_.operand(m_.first_region(at.ref).end, k), m_.operand(m_[at.ref].ref, k)});
      } else if (is_pure(at.op) || at.op == Op::If || (at.op == Op::Load && precedes_writes(id))) {
        need(m_.operands(id));
        pending.push_back(parents_[id - loop_ - 1]);
        cost += info(at.op).cost;
      } else {
        return std::nullopt;
      }
    }
    return cost;
  }

  bool add_slices(Stencil& stencil) const {
    double saving = 0;
    for (auto& [offsets, point] : stencil.points) {
      const auto cost = add_slice(point);
      if (!cost) return false;
      saving += (costs_.scatter_cost * m_[point.atomics.front()].count) - *cost;
    }
    return saving >= 0;
  }

  const Module& m_;
  Id loop_;
  const Costs& costs_;
  Footprint footprint_;
  Values parents_;  // the innermost region around each instruction inside the loop
};

class GatherStencils : public Rewriter {
 public:
  GatherStencils(const Module& module, const Costs& costs) : Rewriter(module) {
    const Uses uses(in);
    for (Id id = 0; id < in.size(); id = in.next(id)) {
      if (in.op(id) != Op::Parallel || in.type(in.operand(id, 0)) != Type::I32 ||
          !has_op(in, id, Op::Atomic) || has_op(in, id, Op::Function) ||
          has_op(in, id, Op::Report) || may_fail(in, id) || is_cooperative(in, id)) {
        continue;
      }
      std::vector<Stencil> found = StencilFinder(in, id, costs).find(uses);
      if (!found.empty()) stencils_[id] = std::move(found);
    }
  }

  bool has_work() const { return !stencils_.empty(); }

 private:
  Id number(std::int64_t value) { return out.integer(Type::I32, value); }
  Id shifted(Id value, std::int64_t offset) { return out.binary(Op::Add, value, number(offset)); }

  void rewrite(Id id) override {
    if (point_ != nullptr) return rewrite_for_point(id);
    if (const auto found = stencils_.find(id); found != stencils_.end()) {
      for (const Stencil& stencil : found->second) gather(id, stencil);
      out.set_location(in[id].location);
    }
    if (!gathered_.contains(id)) copy(id);
  }

  void rewrite_for_point(Id id) {
    if (point_->slice.contains(id)) return copy(id);
    if (std::ranges::count(point_->atomics, id) != 0) {
      const Access access = in.access(id);
      for (std::uint32_t k = 0; k < access.count; ++k) {
        const Id component = shifted(out.cast(Type::I32, map(access.component)), k);
        out.update(Op::Add, sums_, component, map(access.values[k]));
      }
    }
  }

  // An `if` in the slice may also yield values outside the slice. Bind those to zero.
  void rewrite_range(Range range) override {
    Rewriter::rewrite_range(range);
    if (point_ == nullptr) return;
    for (const Id value : in.operands(range.end)) {
      const bool is_index = in.op(value) == Op::Argument;
      if (in.contains(loop_, value) && !is_index && !point_->slice.contains(value))
        bind(value, out.integer(in.type(value), 0));
    }
  }

  // The bounds of the elements that the stencil can reach, clamped to the target's shape.
  Values reach_of(Ids bounds, const Stencil& stencil) {
    const BufferId target = in[stencil.first].ref;
    Values reach;
    for (std::size_t axis = 0; axis < stencil.places.size(); ++axis) {
      const std::int64_t origin = origin_of(in.buffer(target), stencil.places[axis]);
      const std::int64_t highest = stencil.highest[axis];
      const Id extent = out.cast(Type::I32, out.extent(target, stencil.places[axis]));
      const Id begin = shifted(bounds[2 * axis], stencil.lowest[axis]);
      const Id end = out.binary(Op::Min, bounds[(2 * axis) + 1], shifted(extent, origin - highest));
      reach.push_back(out.binary(Op::Max, begin, number(origin)));
      reach.push_back(shifted(end, highest));
    }
    return reach;
  }

  void add_point(Ids bounds, Id new_loop, const Stencil& stencil, const Offsets& offsets) {
    Id exists = out.boolean(true);
    for (std::size_t axis = 0; axis < offsets.size(); ++axis) {
      const Id index = shifted(Module::argument(new_loop, axis), -offsets[axis]);
      const bool wraps = stencil.wraps[axis] && offsets[axis] != 0;
      bind(Module::argument(loop_, axis),
           wraps ? out.binary(Op::Mod, index, bounds[(2 * axis) + 1]) : index);
      if (stencil.wraps[axis]) continue;
      exists = out.binary(Op::And, exists, out.binary(Op::Le, bounds[2 * axis], index));
      exists = out.binary(Op::And, exists, out.binary(Op::Lt, index, bounds[(2 * axis) + 1]));
    }
    out.begin_if(exists);
    point_ = &stencil.points.at(offsets);
    rewrite_range(in.first_region(loop_));
    point_ = nullptr;
    out.end_if();
  }

  void gather(Id loop, const Stencil& stencil) {
    const Access access = in.access(stencil.first);
    const Buffer& target = in.buffer(access.buffer);
    const Values bounds = map(in.operands(loop));
    loop_ = loop;
    out.set_location(in[loop].location);
    const Id new_loop = out.begin_parallel(reach_of(bounds, stencil), in.block_size(loop));
    sums_ = out.local(target.type, target.components);
    std::int64_t first = target.components;
    std::int64_t end = 0;
    for (const auto& [offsets, point] : stencil.points) {
      add_point(bounds, new_loop, stencil, offsets);
      for (const Id atomic : point.atomics) {
        const std::int64_t component = in.integer(in.access(atomic).component).value_or(0);
        first = std::min(first, component);
        end = std::max(end, component + in[atomic].count);
      }
    }
    Values indices(target.rank, kNoId);
    for (std::size_t axis = 0; axis < stencil.places.size(); ++axis)
      indices[stencil.places[axis]] = Module::argument(new_loop, axis);
    for (std::size_t place = 0; place < indices.size(); ++place) {
      if (indices[place] != kNoId) continue;
      for (const Id step : steps_to(in, loop, access.indices.subspan(place, 1))) visit(step);
      indices[place] = map(access.indices[place]);
    }
    Values totals;
    for (std::int64_t k = first; k < end; ++k) totals.push_back(out.get(sums_, number(k)));
    out.set_location(in[stencil.first].location);
    out.atomic(Op::Add, access.buffer, indices, number(first), totals);
    out.end_loop();
    for (const auto& [offsets, point] : stencil.points)
      gathered_.insert(point.atomics.begin(), point.atomics.end());
  }

  std::map<Id, std::vector<Stencil>> stencils_;  // by loop
  std::set<Id> gathered_;                        // atomics
  Id loop_ = kNoId;
  const Point* point_ = nullptr;  // set while its slice is emitted
  Id sums_ = kNoId;               // the output's local for one element
};

}  // namespace

Module gather_stencils(Module module, const Costs& costs) {
  GatherStencils pass(module, costs);
  if (!pass.has_work()) return module;
  return drop_dead_code(promote_locals(pass.run()));
}

}  // namespace taichi_like::codegen
