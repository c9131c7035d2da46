// Chooses how many iterations of each parallel loop run side by side in SIMD lanes, and records
// why. Lanes advance one instruction at a time, so they are used only where that cannot change a
// result that running the iterations in order would give.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/footprint.h"
#include "codegen/analysis/interior.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr int kMaxLanes = 32;
constexpr std::uint32_t kMaxLocalScalars = 1024;
constexpr std::int64_t kMaxLocalBytes = 128
                                        << 10;  // of all together: each lane has them on the stack

class Planner {
 public:
  Planner(const Module& module, Id loop, const Uses& uses, const PassOptions& options)
      : m_(module),
        loop_(loop),
        uses_(uses),
        options_(options),
        footprint_(module, loop),
        interior_(module, loop),
        variance_(module, loop) {
    for (Id id = loop; id < m_[loop].ref; ++id) {
      if (m_.op(id) == Op::And && m_.type(id) == Type::U1) {
        spacings_[id] =
            std::max(spacing_under(m_.operand(id, 0)), spacing_under(m_.operand(id, 1)));
      }
      const std::int64_t spacing = m_.op(id) == Op::If ? spacing_under(m_.operand(id, 0)) : 1;
      if (spacing > 1) spaced_.emplace_back(m_.first_region(id), spacing);
    }
  }

  Plan run() {
    Plan plan;
    for (const auto& [buffer, accesses] : footprint_.accesses()) {
      const std::size_t writes = footprint_.writes(accesses).size();
      plan.serial |= writes > 0 && m_.buffer(buffer).may_alias;
      plan.ordered |= writes > 0 && writes < accesses.size() && !footprint_.is_owned(accesses);
    }
    if (const auto obstacle = find_obstacle(plan)) {
      plan.reason = *obstacle;
    } else {
      choose_width(plan);
    }
    return plan;
  }

 private:
  std::string line(Id id) const { return fmt::format("line {}", m_[id].location.line); }

  std::optional<std::string> find_obstacle(const Plan& plan) const {
    if (options_.vector_bytes == 0) return "SIMD is turned off, or this CPU has no AVX2";
    if (plan.serial) return "it writes an array argument that overlaps another, or itself";
    std::int64_t local_bytes = 0;
    for (Id id = loop_; id < m_[loop_].ref; ++id) {
      if (m_.op(id) == Op::Local)
        local_bytes += std::int64_t{m_[id].count} * byte_size(m_.type(id));
      if (m_.op(id) == Op::Report) return fmt::format("{} prints or makes a check", line(id));
      if (m_.op(id) == Op::Function) return fmt::format("{} calls a recursive function", line(id));
      if (m_.op(id) == Op::Local &&
          (m_[id].count > kMaxLocalScalars || local_bytes > kMaxLocalBytes)) {
        return fmt::format("the matrix at {} is too large to keep once for each lane", line(id));
      }
      if (m_.op(id) == Op::While && may_wait_on_atomic(id)) {
        return fmt::format("the loop at {} may wait on an atomic, which would deadlock lanes",
                           line(id));
      }
    }
    for (const auto& [buffer, accesses] : footprint_.accesses()) {
      for (const Values& group : footprint_.disjoint_groups(accesses)) {
        if (const auto hazard = find_hazard(m_.buffer(buffer), group)) return hazard;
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

  // One access of each form, so that an unrolled loop does not make the search quadratic.
  Values distinct(Ids accesses) const {
    std::set<Values> seen;
    Values kept;
    for (const Id id : accesses) {
      const Access access = m_.access(id);
      Values key(access.indices.begin(), access.indices.end());
      key.insert(key.end(), {access.component, access.count, static_cast<Id>(m_.op(id))});
      if (seen.insert(std::move(key)).second) kept.push_back(id);
    }
    return kept;
  }

  std::optional<std::string> find_hazard(const Buffer& buffer, Ids all) const {
    const auto is_atomic = [&](Id id) { return m_.op(id) == Op::Atomic; };
    if (buffer.kind == BufferKind::Private || std::ranges::all_of(all, is_atomic)) return {};
    const Values accesses = distinct(all);
    for (const Id write : footprint_.writes(accesses)) {
      for (const Id other : accesses) {
        if (other == write || (is_atomic(write) && is_atomic(other))) continue;
        const Meeting meeting = lanes_meet(write, other);
        // Which of two unrelated stores wins is a race in any case.
        const bool both_store = m_.op(write) == Op::Store && m_.op(other) == Op::Store;
        if (meeting == Meeting::Never || (both_store && meeting == Meeting::Maybe)) continue;
        return fmt::format("{} may {} {} where {} writes it in a neighbouring iteration",
                           line(other), m_.op(other) == Op::Load ? "read" : "write",
                           buffer.name.empty() ? "a variable" : fmt::format("`{}`", buffer.name),
                           line(write));
      }
    }
    return std::nullopt;
  }

  enum class Meeting : std::uint8_t { Never, Maybe, Likely };

  // A power of two that divides the distance between any lanes where a condition holds, as in the
  // `(i + j) % 2 == colour` of a red-black sweep.
  std::int64_t spacing_under(Id condition) const {
    if (const auto known = spacings_.find(condition); known != spacings_.end())
      return known->second;
    if (m_.op(condition) != Op::Eq || !footprint_.is_steady(condition)) return 1;
    Id residue = m_.operand(condition, 0);
    Id colour = m_.operand(condition, 1);
    if (variance_.is_uniform(residue)) std::swap(residue, colour);
    const bool masks = m_.op(residue) == Op::And;
    if (!variance_.is_uniform(colour) || (!masks && m_.op(residue) != Op::Mod)) return 1;
    const std::int64_t period =
        std::min<std::int64_t>(m_.integer(m_.operand(residue, 1)).value_or(0), kMaxLanes + 1) +
        (masks ? 1 : 0);
    const auto stride = variance_.stride(m_.operand(residue, 0));
    return period > 0 && std::has_single_bit(static_cast<std::uint64_t>(period)) &&
                   stride.value_or(0) % 2 != 0
               ? period
               : 1;
  }

  // The same for the lanes that make both accesses.
  std::int64_t live_spacing(Id a, Id b) const {
    std::int64_t spacing = 1;
    for (const auto& [side, step] : spaced_) {
      if (side.begin <= std::min(a, b) && std::max(a, b) < side.end)
        spacing = std::max(spacing, step);
    }
    return spacing;
  }

  // Whether two different lanes can reach one scalar through these accesses.
  Meeting lanes_meet(Id a, Id b) const {
    if (footprint_.are_disjoint(a, b)) return Meeting::Never;
    Meeting meeting = Meeting::Likely;
    for (std::size_t axis = 0; axis < m_.access(a).indices.size(); ++axis) {
      const Shifted i = peel(m_, m_.access(a).indices[axis]);
      const Shifted j = peel(m_, m_.access(b).indices[axis]);
      const bool comparable = i.root == j.root && (i.root == kNoId || footprint_.is_steady(i.root));
      const auto stride = i.root == kNoId ? 0 : variance_.stride(i.root);
      if (!comparable || !stride) {
        meeting = Meeting::Maybe;
        continue;
      }
      const std::int64_t gap = i.offset - j.offset;
      const bool apart = *stride == 0 ? gap != 0
                                      : gap == 0 || gap % (*stride * live_spacing(a, b)) != 0 ||
                                            std::abs(gap / *stride) >= kMaxLanes;
      if (apart) return Meeting::Never;
    }
    return meeting;
  }

  struct Census {
    int narrow = 0;      // varying values of up to 32 bits
    int wide = 0;        // varying f64 values
    int vectorised = 0;  // cost of the work that lanes share
    int by_lane = 0;     // accesses that each lane makes on its own
  };

  bool is_scattered(Id access) const {
    const auto is_affine = [&](Id index) {
      return variance_.stride(index) || interior_.is_position(index);
    };
    return !std::ranges::all_of(m_.access(access).indices, is_affine);
  }

  Census take_census(Id loop) const {
    Census census;
    for (Id id = loop + 1; id < m_[loop].ref; ++id) {
      const Instruction& at = m_[id];
      if (is_access(at.op)) {
        const bool serialised = at.op == Op::Atomic && at.strategy != Strategy::Register;
        if (is_scattered(id) || (serialised && !variance_.all_uniform(m_.access(id).indices))) {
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

  // An inner loop of unknown length, such as one over a sparse matrix's row, counts several times.
  bool mostly_scatters(Census census) const {
    constexpr int kRounds = 8;
    const auto loses = [&] { return census.vectorised < 2 * census.by_lane; };
    if (loses()) return true;
    for (Id id = loop_ + 1; id < m_[loop_].ref; ++id) {
      if (m_.op(id) != Op::For || constant_trips(m_, id)) continue;
      const Census inner = take_census(id);
      census.vectorised += kRounds * inner.vectorised;
      census.by_lane += kRounds * inner.by_lane;
    }
    return loses();
  }

  // A short inner loop on few values waits on its own results, so a second vector is nearly free.
  bool is_latency_bound() const {
    constexpr std::uint32_t kMaxCarried = 5;
    constexpr double kMaxBodyCost = 24;
    for (Id id = loop_ + 1; id < m_[loop_].ref; ++id) {
      if (!is_loop(m_.op(id)) || m_[id].count > kMaxCarried) continue;
      double cost = estimate_cost(m_, m_.first_region(id));
      if (m_.op(id) == Op::While) cost += estimate_cost(m_, m_.second_region(id));
      if (cost <= kMaxBodyCost && constant_trips(m_, id).value_or(kMaxLanes) >= kMaxLanes) {
        return estimate_cost(m_, m_.first_region(loop_)) > cost && m_[loop_].ref - loop_ < 200;
      }
    }
    return false;
  }

  void choose_width(Plan& plan) const {
    const Census census = take_census(loop_);
    if (mostly_scatters(census)) {
      plan.reason = "its work is mostly scattered accesses, which lanes would make one by one";
      return;
    }
    const bool doubles = census.wide > census.narrow;
    const int native = options_.vector_bytes / (doubles ? 8 : 4);
    const std::int64_t row = constant_extent(m_, loop_, m_.rank(loop_) - 1).value_or(1 << 20);
    const bool two_vectors = is_latency_bound() && row >= 8 * std::int64_t{native};
    plan.lanes = two_vectors ? 2 * native : native;
    plan.reason = fmt::format("iterations are independent, and {} {}-bit values fill a vector{}",
                              native, doubles ? 64 : 32,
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
  const PassOptions& options_;
  Footprint footprint_;
  Interior interior_;
  Variance variance_;
  std::map<Id, std::int64_t> spacings_;                 // under each `and`
  std::vector<std::pair<Range, std::int64_t>> spaced_;  // regions whose live lanes are apart
};

// A thread that only moves a few scalars has too few loads in flight to fill the memory's pipe.
Plan plan_for_gpu(const Module& m, Id loop) {
  constexpr double kMaxLightCost = 64;
  constexpr std::int64_t kMinIterations = 1 << 20;  // fewer need every thread to fill the GPU
  if (is_cooperative(m, loop)) {
    return {.flatten = m.rank(loop) > 1,
            .reason = "its threads work together, so each runs one iteration at a time"};
  }
  bool is_light = estimate_cost(m, m.first_region(loop)) <= kMaxLightCost && m[loop].imm == 0 &&
                  constant_trips(m, loop).value_or(kMinIterations) >= kMinIterations;
  for (Id id = loop + 1; is_light && id < m[loop].ref; ++id) {
    const Op op = m.op(id);
    is_light = (is_pure(op) && !is_library_call(op) && op != Op::Rsqrt) ||
               info(op).form == Form::Marker || op == Op::If || op == Op::Load || op == Op::Store ||
               m[id].strategy == Strategy::Register || m[id].strategy == Strategy::Block;
    // In lanes these become sm_90's packed s16x2 instructions, with which an H100 gave a wrong sum.
    is_light &= !(info(op).form == Form::Binary && is_integer(m.type(id)) &&
                  m.type(id) != Type::U1 && bit_width(m.type(id)) < 32);
  }
  return {
      .lanes = is_light ? 4 : 1,
      .flatten = m.rank(loop) > 1,
      .reason = is_light
                    ? "its body is light, so each GPU thread keeps four iterations' loads in flight"
                    : "each GPU thread runs one iteration at a time"};
}

}  // namespace

Module plan_lanes(Module module, const PassOptions& options) {
  const Uses uses(module);
  for (const Id task : module.tasks()) {
    const Id loop = module.loop_of(task);
    if (loop == kNoId) continue;
    Plan& plan = module.signature.plans[module[task].imm];
    const bool orders_sums = plan.serial;
    plan = options.gpu ? plan_for_gpu(module, loop) : Planner(module, loop, uses, options).run();
    plan.serial |= orders_sums;
    if (orders_sums) plan.reason += "; one thread keeps its float sums in order";
  }
  return module;
}

}  // namespace taichi_like::codegen
