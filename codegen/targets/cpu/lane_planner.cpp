// Chooses the SIMD width of a parallel loop, and records why. Lanes advance in lockstep, so a loop
// is vectorised only if that has the same result as running its iterations in order.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "codegen/analysis/carried_reductions.h"
#include "codegen/analysis/distribution.h"
#include "codegen/analysis/footprint.h"
#include "codegen/analysis/hazards.h"
#include "codegen/analysis/interior.h"
#include "codegen/analysis/locality.h"
#include "codegen/analysis/row_walks.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"
#include "codegen/targets/cpu/costs.h"
#include "codegen/targets/cpu/cpu_target.h"
#include "codegen/targets/cpu/inner_lanes.h"
#include "codegen/targets/cpu/lane_costs.h"
#include "codegen/targets/cpu/lane_obstacles.h"
#include "codegen/targets/lane_plan.h"

namespace taichi_like::codegen::cpu {
namespace {

using namespace ir;

class Planner {
 public:
  Planner(const Module& module, Id loop, const Uses& uses, int vector_bytes,
          const LaneRequest& request)
      : m_(module),
        loop_(loop),
        uses_(uses),
        vector_bytes_(vector_bytes),
        request_(request),
        footprint_(module, loop),
        interior_(module, loop),
        variance_(module, loop),
        native_(native_width(module, loop, variance_, vector_bytes)) {}

  LanePlan run() const {
    Plan plan;
    for (const auto& [buffer, accesses] : footprint_.accesses()) {
      const std::size_t writes = footprint_.writes(accesses).size();
      plan.serial |= writes > 0 && m_.buffer(buffer).may_alias;
      plan.ordered |= writes > 0 && writes < accesses.size() && !footprint_.is_owned(accesses);
    }
    if (m_.signature.one_lane)
      return scalar({.serial = plan.serial}, "the kernel asks for one lane");
    if (vector_bytes_ == 0)
      return scalar(plan, "SIMD is turned off, or this CPU has no vector instructions that we use");
    if (const auto obstacle = find_obstacle(m_, loop_, footprint_, uses_))
      return scalar(plan, *obstacle,
                    has_op(m_, loop_, Op::Function) ? InnerPlan{} : inner_plan(true));
    const Hazards hazards(m_, loop_, footprint_, variance_);
    if (!hazards.description()) return choose(plan, may_reorder({}));
    const std::string& hazard = *hazards.description();
    if (!hazards.guards().empty() && !has_private_copy()) {
      LanePlan guarded = choose(plan, false);
      if (guarded.plan.lanes == 1) return guarded;
      guarded.guard = {hazards.guards(),
                       scalar(plan, "only in the other launches: " + hazard).plan};
      guarded.plan.reason.insert(0, "in launches that read and write at different indices, ");
      return guarded;
    }
    if (const auto test = hazards.conflict_test()) {
      // A mesh's neighbouring elements share their corners, unless the program has coloured them.
      const auto has_corners = [](const auto& entry) { return entry.second.size() > 1; };
      LanePlan tested =
          choose(plan, may_reorder(*test), std::ranges::any_of(test->keys, has_corners));
      if (tested.plan.lanes == 1) return tested;
      tested.conflicts = test;
      tested.plan.reason.insert(0, "in vectors whose indices do not repeat, ");
      return tested;
    }
    const InnerPlan inner = inner_plan(true);
    if (!inner.loops.empty() || !is_worth_distributing()) return scalar(plan, hazard, inner);
    plan.lanes = native_;
    plan.distributed = true;
    plan.reason =
        "its independent arithmetic is vectorised, and the rest runs lane by lane: " + hazard;
    return {plan};
  }

 private:
  InnerPlan inner_plan(bool may_reorder) const {
    return plan_inner_lanes(m_, m_.first_region(loop_), uses_,
                            {vector_bytes_, may_reorder, kMaxInnerLanesSize});
  }

  LanePlan scalar(Plan plan, std::string reason, const InnerPlan& inner = {}) const {
    plan.reason = std::move(reason);
    if (!inner.loops.empty()) {
      const auto& [first, lanes] = *inner.loops.begin();
      plan.reason += fmt::format("; the inner loop at {} has {} lanes instead",
                                 describe_briefly(m_.signature, m_[first].location), lanes.width);
    }
    return {.plan = plan, .inner = inner.loops};
  }

  // Whether another plan would give results that this one can give too.
  bool may_reorder(const ConflictTest& test) const {
    if (!request_.has_fixed_order) return true;
    return std::ranges::all_of(footprint_.accesses(), [&](const auto& entry) {
      const Values writes = footprint_.writes(entry.second);
      if (writes.empty() || test.keys.contains(entry.first) || footprint_.is_owned(entry.second))
        return true;
      return only_accumulate(m_, entry.second, uses_) &&
             !rounds(m_[writes.front()].combine, m_.type(writes.front()));
    });
  }

  // Takes the plan with the lower estimate. It is doubted if the other is close, and both round
  // their sums alike. With `is_wary`, lanes must first prove themselves as the rival.
  LanePlan choose(Plan plan, bool may_doubt, bool is_wary = false) const {
    if (walks_rows())
      return scalar(plan, "its inner loops walk along rows, so vectors run along those instead",
                    inner_plan(true));
    Plan wide = with_lanes(plan);
    const double with = vector_cycles(m_, loop_, variance_, &interior_, wide.lanes, vector_bytes_) /
                        live_lanes(wide);
    InnerPlan inner = inner_plan(true);
    const double one_lane = scalar_cycles(m_, loop_);
    // The parallel loop's lanes gain the same however short the inner loops turn out to be.
    bool has_lanes = one_lane - (inner.is_guessed ? 0 : inner.saving) >= kMinGain * with;
    if (has_lanes && inner.reorders) inner = inner_plan(false);
    const double gain = (one_lane - inner.saving) / with;
    plan.doubted = wide.doubted = may_doubt && !inner.reorders && 1 / kDoubtfulFactor < gain &&
                                  (gain < kDoubtfulFactor || is_wary);
    const bool was_wary = is_wary && has_lanes;
    if ((has_lanes && !was_wary) != (plan.doubted && request_.rival)) return {wide};
    return scalar(plan,
                  was_wary
                      ? "neighbouring iterations may share elements, so lanes are tried only once "
                        "it has run for a while"
                      : "its work is mostly scattered accesses, which lanes would make one by one",
                  inner);
  }

  bool is_worth_distributing() const {
    return row().value_or(native_) >= native_ && LoopDistribution::is_possible(m_, loop_) &&
           LoopDistribution(m_, loop_, variance_).saving() >= kMinDistributionSaving;
  }

  std::optional<std::int64_t> row() const { return constant_extent(m_, loop_, m_.rank(loop_) - 1); }

  // The mean number of lanes that have an iteration.
  double live_lanes(const Plan& plan) const {
    const auto length = static_cast<double>(
        std::max<std::int64_t>(plan.flatten ? 1 << 20 : row().value_or(1 << 20), 1));
    return length / std::ceil(length / plan.lanes);
  }

  // A private copy belongs to one task, so a loop that has one cannot be versioned.
  bool has_private_copy() const {
    return std::ranges::any_of(footprint_.accesses(), [&](const auto& entry) {
      return m_.buffer(entry.first).kind == BufferKind::Private;
    });
  }

  bool is_scattered(Id access) const {
    const auto is_affine = [&](Id index) {
      return variance_.stride(index) || interior_.is_position(index);
    };
    return !std::ranges::all_of(m_.access(access).indices, is_affine);
  }

  bool crosses_rows(Id access) const {
    const Ids indices = m_.access(access).indices;
    for (std::uint32_t axis = 0; axis < indices.size(); ++axis) {
      if (!variance_.is_uniform(indices[axis]) && is_far_axis(m_.buffer(m_[access].ref), axis))
        return true;
    }
    return false;
  }

  // Whether some access inside a loop satisfies a predicate.
  bool has_access(Id loop, bool (Planner::*holds)(Id) const) const {
    for (Id id = loop + 1; id < m_[loop].ref; ++id) {
      if (is_access(m_.op(id)) && (this->*holds)(id)) return true;
    }
    return false;
  }

  bool is_far(Id access) const { return !is_scattered(access) && crosses_rows(access); }

  bool goes_lane_by_lane(Id access) const {
    const bool is_serialised = m_.op(access) == Op::Atomic &&
                               m_[access].strategy != Strategy::Register &&
                               !variance_.all_uniform(m_.access(access).indices);
    return is_serialised || is_scattered(access) || crosses_rows(access);
  }

  // Whether most of the work is in inner loops along rows, which lanes would have to gather from.
  bool walks_rows() const {
    return suits_loop_passes(m_, loop_) && excess_of_walks(m_.first_region(loop_)) > 0;
  }

  // The cost of those loops, minus the penalised cost of the rest, which would become scalar.
  double excess_of_walks(Range range) const {
    double excess = 0;
    for (Id id = range.begin; id < range.end; id = m_.next(id)) {
      const Op op = m_.op(id);
      if (!is_region(op)) {
        excess -= kScalarPenalty * info(op).cost;
        continue;
      }
      const bool walks = is_row_walk(m_, id) && has_access(id, &Planner::goes_lane_by_lane);
      double inside =
          walks ? estimate_cost(m_, m_.first_region(id)) : excess_of_walks(m_.first_region(id));
      if (op != Op::For) inside += excess_of_walks(m_.second_region(id));
      excess += inside * static_cast<double>(
                             is_loop(op) ? constant_trips(m_, id).value_or(kLikelyRowLength) : 1);
    }
    return excess;
  }

  // A short inner loop that carries few values is latency-bound, so a second vector is nearly free.
  bool is_latency_bound() const {
    for (Id id = loop_ + 1; id < m_[loop_].ref; ++id) {
      if (!is_loop(m_.op(id)) || m_[id].count > kMaxLatencyBoundValues) continue;
      double cost = estimate_cost(m_, m_.first_region(id));
      if (m_.op(id) == Op::While) cost += estimate_cost(m_, m_.second_region(id));
      if (cost <= kMaxLatencyBoundCost && constant_trips(m_, id).value_or(kMaxLanes) >= kMaxLanes) {
        return estimate_cost(m_, m_.first_region(loop_)) > cost &&
               m_[loop_].ref - loop_ < kMaxTwoVectorSize;
      }
    }
    return false;
  }

  Plan with_lanes(Plan plan) const {
    const std::int64_t row = this->row().value_or(1 << 20);
    // If lanes access different rows, twice as many would conflict in the cache's sets.
    const bool two_vectors = !has_access(loop_, &Planner::is_far) && is_latency_bound() &&
                             row >= 8 * std::int64_t{native_};
    plan.lanes = two_vectors ? 2 * native_ : native_;
    plan.reason = fmt::format("iterations are independent, and {} {}-bit values fill a vector{}",
                              native_, 8 * vector_bytes_ / native_,
                              two_vectors ? "; two vectors hide the inner loop's latency" : "");

    const std::int64_t row_in_lanes = (row + plan.lanes - 1) / plan.lanes * plan.lanes;
    const bool wasteful = 3 * row < 2 * row_in_lanes;
    const bool countable = constant_trips(m_, loop_).value_or(kSmallSpan) < kSmallSpan;
    plan.flatten = m_.rank(loop_) > 1 && wasteful && countable && writes_are_independent();
    if (plan.flatten) plan.reason += "; rows are short, so lanes run across them";
    return plan;
  }

  bool writes_are_independent() const {
    return std::ranges::all_of(footprint_.accesses(), [&](const auto& entry) {
      const auto& [buffer, accesses] = entry;
      const auto all_are = [&](Op op) {
        return std::ranges::all_of(accesses, [&](Id id) { return m_.op(id) == op; });
      };
      return m_.buffer(buffer).kind == BufferKind::Private || all_are(Op::Load) ||
             all_are(Op::Atomic) || accesses.size() == 1 || footprint_.is_owned(accesses);
    });
  }

  const Module& m_;
  Id loop_;
  const Uses& uses_;
  int vector_bytes_;
  LaneRequest request_;
  Footprint footprint_;
  Interior interior_;
  Variance variance_;
  int native_;  // the lanes of one register
};

// A long serial task gets its lanes only in the rival plan, since they take long to compile.
LanePlan plan_serial_task(const Module& m, Id task, const Uses& uses, int vector_bytes,
                          bool rival) {
  if (has_op(m, task, Op::Function)) return {};
  const Range body = m.first_region(task);
  if (body.end - body.begin <= kMaxQuickSerialSize)
    return {.inner = plan_inner_lanes(m, body, uses, {vector_bytes, true, m.size()}).loops};
  const InnerLanes loops =
      plan_inner_lanes(m, body, uses,
                       {.vector_bytes = vector_bytes, .max_size = m.size(), .is_trial = true})
          .loops;
  return {.plan = {.doubted = !loops.empty()}, .inner = rival ? loops : InnerLanes{}};
}

}  // namespace

LanePlan CpuTarget::plan_lanes(const Module& module, Id task, const Uses& uses,
                               const LaneRequest& request) const {
  const Id loop = module.loop_of(task);
  const int vector_bytes = capabilities().vector_bytes;
  return loop == kNoId ? plan_serial_task(module, task, uses, vector_bytes, request.rival)
                       : Planner(module, loop, uses, vector_bytes, request).run();
}

}  // namespace taichi_like::codegen::cpu
