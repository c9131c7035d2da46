#include "codegen/targets/cpu/inner_lanes.h"

#include <algorithm>
#include <cmath>

#include "codegen/analysis/carried_reductions.h"
#include "codegen/analysis/operands.h"
#include "codegen/analysis/row_walks.h"
#include "codegen/targets/cpu/costs.h"
#include "codegen/targets/cpu/lane_costs.h"
#include "codegen/targets/cpu/lane_obstacles.h"

namespace taichi_like::codegen::cpu {
namespace {

using namespace ir;

constexpr int kMaxDepth = 8;  // each level of a nest analyses all that lies inside it
constexpr double kReductionCycles = 4;
constexpr double kLoneVectorFactor = 1.4;  // a single vector overlaps with no other
constexpr std::uint32_t kFewestWorthACopy = 3;

class Chooser {
 public:
  Chooser(const Module& module, const Uses& uses, const InnerLimits& limits)
      : m_(module), uses_(uses), limits_(limits) {}

  InnerPlan choose_in(Range region, int depth) const {
    InnerPlan all;
    for (Id id = region.begin; id < region.end; ++id) {
      if (m_.op(id) != Op::For) continue;
      InnerPlan own = choose_for(id, depth);
      if (!own.loops.empty() && size_of(all) + size_of(own) <= limits_.max_size) {
        all.loops.merge(own.loops);
        all.saving += own.saving * frequency(m_, region, id);
        all.reorders |= own.reorders;
        all.is_guessed |= own.is_guessed;
      }
      id = m_[id].ref;
    }
    return all;
  }

 private:
  Id size_of(const InnerPlan& plan) const {
    Id size = 0;
    for (const auto& [loop, lanes] : plan.loops) size += m_[loop].ref - loop;
    return size;
  }

  // The better of vectorising this loop, and those inside it.
  InnerPlan choose_for(Id loop, int depth) const {
    if (depth == kMaxDepth) return {};
    InnerPlan whole = m_[loop].ref - loop <= limits_.max_size ? vectorise(loop) : InnerPlan{};
    if (limits_.is_trial && !whole.loops.empty()) return whole;
    InnerPlan inside = choose_in(m_.first_region(loop), depth + 1);
    inside.saving *= likely_trips(m_, loop);
    return whole.saving > inside.saving ? whole : inside;
  }

  InnerPlan vectorise(Id loop) const {
    const auto operators = carried_reductions(m_, loop);
    if (!operators || holds_a_long_row_walk(loop) || !has_independent_iterations(loop)) return {};
    bool reorders = false;
    for (std::size_t k = 0; k < operators->size(); ++k)
      reorders |= rounds((*operators)[k], m_.type(m_.inits(loop)[k]));
    if (reorders && !(limits_.may_reorder && m_.signature.fast_math)) return {};

    const Variance variance(m_, loop);
    const int width = native_width(m_, loop, variance, limits_.vector_bytes);
    if (constant_trips(m_, loop).value_or(width) <= width / 2) return {};
    const double scalar = scalar_cycles(m_, loop);
    const double vector = vector_cycles(m_, loop, variance, nullptr, width, limits_.vector_bytes);
    const double trips = likely_trips(m_, loop);
    const bool is_known = constant_trips(m_, loop).has_value();
    // On average, the last vector is half empty.
    const double vectors = is_known ? std::ceil(trips / width) : (trips / width) + 0.5;
    const double cycles = (vectors * vector) + (kReductionCycles * m_[loop].count);
    if (trips * scalar < (limits_.is_trial ? kMinTriedGain : kMinInnerGain) * cycles) return {};
    const auto fewest = static_cast<std::uint32_t>(
        std::ceil(((kLoneVectorFactor * vector) + (kReductionCycles * m_[loop].count)) / scalar));
    const LoopLanes lanes{static_cast<std::uint32_t>(width),
                          !is_known && fewest >= kFewestWorthACopy ? fewest : 1};
    return {{{loop, lanes}},
            (trips * scalar) - cycles,
            reorders,
            has_loaded_bounds(loop) && gathers(loop, variance)};
  }

  bool has_loaded_bounds(Id loop) const {
    const auto always = [](Id /*id*/) { return true; };
    const auto is_loaded = [&](Id id) {
      return m_.op(id) == Op::Result &&
             (m_.op(m_[id].ref) != Op::Load || !m_.access(m_[id].ref).indices.empty());
    };
    return std::ranges::any_of(m_.operands(loop).first(2), [&](Id bound) {
      return std::ranges::any_of(with_operands(m_, bound, always), is_loaded);
    });
  }

  bool gathers(Id loop, const Variance& variance) const {
    const auto is_irregular = [&](Id index) { return !variance.stride(index); };
    for (Id id = loop; id < m_[loop].ref; ++id) {
      if (is_access(m_.op(id)) && std::ranges::any_of(m_.access(id).indices, is_irregular))
        return true;
    }
    return false;
  }

  // LLVM's vectoriser is better at those. A row whose bounds are loaded is usually short.
  bool holds_a_long_row_walk(Id loop) const {
    for (Id id = loop; id < m_[loop].ref; ++id) {
      if (is_row_walk(m_, id) && !has_loaded_bounds(id)) return true;
    }
    return false;
  }

  // Unlike those of a parallel loop, these iterations must be proved not to conflict.
  bool has_independent_iterations(Id loop) const {
    for (Id id = loop; id < m_[loop].ref; ++id) {
      const Op op = m_.op(id);
      if (op == Op::Report || op == Op::Simt ||
          ((op == Op::Get || op == Op::Set) && !m_.contains(loop, m_.operand(id, 0))))
        return false;
    }
    const Footprint footprint(m_, loop);
    for (const auto& [buffer, accesses] : footprint.accesses()) {
      if (footprint.writes(accesses).empty()) continue;
      for (const Values& group : footprint.disjoint_groups(accesses)) {
        const bool accumulates =
            only_accumulate(m_, group, uses_) &&
            (limits_.may_reorder || !rounds(m_[group.front()].combine, m_.type(group.front())));
        if (!footprint.writes(group).empty() && !accumulates && !footprint.is_owned(group))
          return false;
      }
    }
    return !find_obstacle(m_, loop, footprint, uses_);
  }

  const Module& m_;
  const Uses& uses_;
  InnerLimits limits_;
};

}  // namespace

InnerPlan plan_inner_lanes(const Module& module, Range region, const Uses& uses,
                           const InnerLimits& limits) {
  return limits.vector_bytes == 0 ? InnerPlan{}
                                  : Chooser(module, uses, limits).choose_in(region, 0);
}

}  // namespace taichi_like::codegen::cpu
