// Chooses the SIMD width of a parallel loop, and records why. Lanes advance in lockstep, so a loop
// is vectorised only if that has the same result as running its iterations in order.
#include <fmt/format.h>

#include <algorithm>
#include <optional>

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
#include "codegen/targets/lane_plan.h"

namespace taichi_like::codegen::cpu {
namespace {

using namespace ir;

class Planner {
 public:
  Planner(const Module& module, Id loop, const Uses& uses, int vector_bytes)
      : m_(module),
        loop_(loop),
        uses_(uses),
        vector_bytes_(vector_bytes),
        footprint_(module, loop),
        interior_(module, loop),
        variance_(module, loop) {}

  LanePlan run() const {
    Plan plan;
    bool writes_overlap = false;
    for (const auto& [buffer, accesses] : footprint_.accesses()) {
      const std::size_t writes = footprint_.writes(accesses).size();
      writes_overlap |= writes > 0 && m_.buffer(buffer).may_alias;
      plan.ordered |= writes > 0 && writes < accesses.size() && !footprint_.is_owned(accesses);
    }
    plan.serial = writes_overlap;
    if (const auto obstacle = find_obstacle(writes_overlap)) {
      plan.reason = *obstacle;
      return {plan};
    }
    const Hazards hazards(m_, loop_, footprint_, variance_);
    plan.reason = hazards.description().value_or("");
    if (hazards.description() && (hazards.guards().empty() || has_private_copy())) {
      consider_distribution(plan);
      return {plan};
    }
    Plan scalar = plan;
    choose_width(plan);
    if (!hazards.description() || plan.lanes == 1) return {plan};
    scalar.reason = "only in the other launches: " + scalar.reason;
    plan.reason = "in launches that read and write at different indices, " + plan.reason;
    return {plan, LaneGuard{hazards.guards(), scalar}};
  }

 private:
  void consider_distribution(Plan& plan) const {
    const int lanes = vector_bytes_ / take_census(loop_).usual_bytes();
    if (constant_extent(m_, loop_, m_.rank(loop_) - 1).value_or(lanes) < lanes ||
        !LoopDistribution::is_possible(m_, loop_) ||
        LoopDistribution(m_, loop_, variance_).saving() < kMinDistributionSaving) {
      return;
    }
    plan.lanes = lanes;
    plan.distributed = true;
    plan.reason =
        "its independent arithmetic is vectorised, and the rest runs lane by lane: " + plan.reason;
  }

  // A private copy belongs to one task, so a loop that has one cannot be versioned.
  bool has_private_copy() const {
    return std::ranges::any_of(footprint_.accesses(), [&](const auto& entry) {
      return m_.buffer(entry.first).kind == BufferKind::Private;
    });
  }

  std::string line(Id id) const { return describe_briefly(m_.signature, m_[id].location); }

  std::optional<std::string> find_obstacle(bool writes_overlap) const {
    if (vector_bytes_ == 0)
      return "SIMD is turned off, or this CPU has no vector instructions that we use";
    if (writes_overlap) return "it writes an array argument that overlaps another, or itself";
    std::int64_t local_bytes = 0;
    for (Id id = loop_; id < m_[loop_].ref; ++id) {
      if (m_.op(id) == Op::Local)
        local_bytes += std::int64_t{m_[id].count} * byte_size(m_.type(id));
      if (m_.op(id) == Op::Function)
        return fmt::format("{} calls a real func that is recursive, or too large to inline",
                           line(id));
      if (m_.op(id) == Op::Local &&
          (m_[id].count > kMaxLocalScalars || local_bytes > kMaxLocalBytes)) {
        return fmt::format("the matrix at {} is too large to keep once for each lane", line(id));
      }
      if (m_.op(id) == Op::While && may_wait_on_atomic(id)) {
        return fmt::format("the loop at {} may wait on an atomic, which would deadlock lanes",
                           line(id));
      }
    }
    return std::nullopt;
  }

  bool may_wait_on_atomic(Id loop) const {
    for (Id id = loop; id < m_[loop].ref; ++id) {
      if (m_.op(id) == Op::Atomic && uses_.any_result_used(id)) return true;
    }
    return false;
  }

  struct Census {
    int narrow = 0;      // varying values of up to 32 bits
    int wide = 0;        // varying f64 values
    int vectorised = 0;  // cost of the vectorised work
    int far = 0;         // accesses whose lanes are in different rows
    int by_lane = 0;     // scalarised accesses

    int usual_bytes() const { return wide > narrow ? 8 : 4; }
  };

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

  Census take_census(Id loop) const {
    Census census;
    for (Id id = loop + 1; id < m_[loop].ref; ++id) {
      const Instruction& at = m_[id];
      if (is_access(at.op)) {
        const bool serialised = at.op == Op::Atomic && at.strategy != Strategy::Register;
        const bool is_far = !is_scattered(id) && crosses_rows(id);
        census.far += is_far ? 1 : 0;
        if (is_far || is_scattered(id) ||
            (serialised && !variance_.all_uniform(m_.access(id).indices))) {
          ++census.by_lane;
        } else {
          census.vectorised += info(Op::Load).cost;
        }
      } else if (is_pure(at.op)) {
        census.vectorised += info(at.op).cost;
        if (is_float(at.type) && !variance_.is_uniform(id)) {
          ++(at.type == Type::F64 ? census.wide : census.narrow);
        }
      }
    }
    return census;
  }

  // Tested twice: with only the inner loops of known length, and then with all of them.
  bool mostly_scatters(Census census) const {
    const auto add_loops = [&](bool of_known_length) {
      for (Id id = loop_ + 1; id < m_[loop_].ref; ++id) {
        if (m_.op(id) != Op::For || constant_trips(m_, id).has_value() != of_known_length) continue;
        const auto trips = static_cast<int>(
            std::min(constant_trips(m_, id).value_or(kMaxCountedTrips), kMaxCountedTrips));
        const Census inner = take_census(id);
        census.vectorised += trips * inner.vectorised;
        census.by_lane += trips * inner.by_lane;
      }
      return census.vectorised < kVectorWorkPerScatter * census.by_lane;
    };
    return add_loops(true) || add_loops(false);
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
      const bool walks = is_row_walk(m_, id) && take_census(id).by_lane > 0;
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

  void choose_width(Plan& plan) const {
    const Census census = take_census(loop_);
    if (walks_rows()) {
      plan.reason = "its inner loops walk along rows, so vectors run along those instead";
      return;
    }
    if (mostly_scatters(census)) {
      plan.reason = "its work is mostly scattered accesses, which lanes would make one by one";
      return;
    }
    const int native = vector_bytes_ / census.usual_bytes();
    const std::int64_t row = constant_extent(m_, loop_, m_.rank(loop_) - 1).value_or(1 << 20);
    // If lanes access different rows, twice as many would conflict in the cache's sets.
    const bool two_vectors =
        census.far == 0 && is_latency_bound() && row >= 8 * std::int64_t{native};
    plan.lanes = two_vectors ? 2 * native : native;
    plan.reason = fmt::format("iterations are independent, and {} {}-bit values fill a vector{}",
                              native, 8 * census.usual_bytes(),
                              two_vectors ? "; two vectors hide the inner loop's latency" : "");

    const std::int64_t row_in_lanes = (row + plan.lanes - 1) / plan.lanes * plan.lanes;
    const bool wasteful = 3 * row < 2 * row_in_lanes;
    const bool countable = constant_trips(m_, loop_).value_or(kSmallSpan) < kSmallSpan;
    plan.flatten = m_.rank(loop_) > 1 && wasteful && countable && writes_are_independent();
    if (plan.flatten) plan.reason += "; rows are short, so lanes run across them";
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
  Footprint footprint_;
  Interior interior_;
  Variance variance_;
};

}  // namespace

LanePlan CpuTarget::plan_lanes(const Module& module, Id task, const Uses& uses) const {
  return Planner(module, module.loop_of(task), uses, capabilities().vector_bytes).run();
}

}  // namespace taichi_like::codegen::cpu
