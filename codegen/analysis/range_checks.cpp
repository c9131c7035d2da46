#include "codegen/analysis/range_checks.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/interior.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// Limits that keep a second version of the code worth its compile time.
constexpr Id kMaxHoistingLoop = 2500;
constexpr std::size_t kMaxHoistedClauses = 12;
constexpr Id kMaxLightTask = 200;
constexpr int kMaxIfsAroundPoint = 3;

bool needs_checks(const Module& m, Id id) {
  if (!is_access(m.op(id))) return false;
  const Buffer& buffer = m.buffer(m[id].ref);
  return buffer.rank != 0 && !buffer.trusted;
}

// Whether a range can be duplicated under an If. A Local cannot be yielded from the copies, and a
// recursive function saves its values on a stack of its own.
bool can_be_copied(const Module& m, Range range) {
  const auto inside = std::span(m.instructions).subspan(range.begin, range.end - range.begin);
  return std::ranges::none_of(inside, [](const Instruction& at) {
    return at.op == Op::Local || at.op == Op::Function || at.op == Op::Parallel;
  });
}

}  // namespace

BufferId bounding_buffer(const Module& m, Id access) {
  const Buffer& buffer = m.buffer(m[access].ref);
  return buffer.targets.empty() ? m[access].ref : static_cast<BufferId>(buffer.targets.front());
}

// Groups a region's accesses that still need checks into stencils, whose indices differ only by
// constants.
class RangeChecks::Stencils {
 public:
  struct Stencil {
    Range range;
    Values accesses;
    std::set<std::vector<std::int64_t>> points;
  };

  Stencils(const RangeChecks& checks, Range range) : checks_(checks), m_(checks.m_) {
    for (Id id = range.begin; id < range.end; id = m_.next(id)) add(id, id, 0);
  }

  // The stencils that are large enough for a fast path, keyed by their first instruction.
  std::multimap<Id, const Stencil*> large_ones(std::size_t min_points, bool takes_pairs) const {
    std::multimap<Id, const Stencil*> found;
    for (const auto& [roots, stencil] : stencils_) {
      const bool is_large =
          takes_pairs ? stencil.accesses.size() >= 2 : stencil.points.size() >= min_points;
      // A stencil that lies within a single `if` is handled when that region is searched.
      if (is_large && m_.next(stencil.range.begin) != stencil.range.end)
        found.emplace(stencil.range.begin, &stencil);
    }
    return found;
  }

 private:
  void add(Id id, Id holder, int depth) {
    if (m_.op(id) == Op::If && depth < kMaxIfsAroundPoint) {
      for (const Range side : {m_.first_region(id), m_.second_region(id)}) {
        for (Id at = side.begin; at < side.end; at = m_.next(at)) add(at, holder, depth + 1);
      }
    }
    // With lanes, a regular stencil would take the slow path at the end of every row, so skip it.
    if (!checks_.open_.contains(id) || checks_.covered_.contains(id) || !checks_.has_roots(id) ||
        (checks_.has_lanes_ && !checks_.is_scattered(id))) {
      return;
    }
    Values roots;
    std::vector<std::int64_t> point;
    for (const Id index : m_.access(id).indices) {
      const Shifted split = peel(m_, index);
      roots.push_back(split.root);
      point.push_back(split.offset);
    }
    Stencil& stencil = stencils_.try_emplace(roots, Stencil{{holder, holder}}).first->second;
    stencil.range.end = m_.next(holder);
    stencil.accesses.push_back(id);
    stencil.points.insert(std::move(point));
  }

  const RangeChecks& checks_;
  const Module& m_;
  std::map<Values, Stencil> stencils_;
};

RangeChecks::RangeChecks(const Module& module, Assumptions& assumptions, const Target& target)
    : m_(module), assumptions_(assumptions), target_(target), prover_(module) {
  for (const Id task : m_.tasks()) study_task(task);
}

const std::vector<Ends>* RangeChecks::open_ends(Id access) const {
  const auto found = open_.find(access);
  return found == open_.end() ? nullptr : &found->second;
}

const FastPath* RangeChecks::fast_path_from(Id first) const {
  const auto found = fast_paths_.find(first);
  return found == fast_paths_.end() ? nullptr : &found->second;
}

void RangeChecks::study_task(Id task) {
  const Id loop = m_.loop_of(task);
  has_lanes_ = m_.plan(task).lanes > 1;
  may_copy_ = !m_.plan(task).distributed && !has_op(m_, task, Op::Function) &&
              (loop == kNoId || !is_cooperative(m_, loop));
  study(m_.first_region(task));
  const auto first = open_.lower_bound(task);
  if (first == open_.end()) return;
  if (loop != kNoId && (has_lanes_ || target_.capabilities().warps)) find_scattered(loop);
  if (!may_copy_) return;
  find_stencils(m_.first_region(task), false);
  if (!has_lanes_ || m_[task].ref - task > kMaxLightTask) return;
  // In a short task, masking a checked write would dominate, so give each write a fast path.
  for (auto entry = first; entry != open_.end(); ++entry) {
    const Id id = entry->first;
    if (m_.op(id) == Op::Load || covered_.contains(id) || !has_roots(id) ||
        m_.buffer(bounding_buffer(m_, id)).forgiving) {
      continue;
    }
    if (!fast_paths_.contains(id)) cover(id, fast_paths_[id] = {{id, m_.next(id)}});
  }
}

void RangeChecks::find_scattered(Id loop) {
  const Variance variance(m_, loop);
  const auto interior =
      m_.op(loop) == Op::Parallel ? std::optional(Interior(m_, loop)) : std::nullopt;
  const auto is_regular = [&](Id index) {
    return variance.stride(index) || (interior && interior->is_position(index));
  };
  for (auto entry = open_.lower_bound(loop); entry != open_.end(); ++entry) {
    if (!std::ranges::all_of(m_.access(entry->first).indices, is_regular))
      scattered_.insert(entry->first);
  }
}

void RangeChecks::study(Range range) {
  for (Id id = range.begin; id < range.end; id = m_.next(id)) {
    const Op op = m_.op(id);
    if (is_region(op)) study_regions(id);
    if (needs_checks(m_, id)) study_access(id);
    if (op == Op::Check || (op == Op::Lt && !is_signed(m_.type(m_.operand(id, 0))) &&
                            m_.op(m_.operand(id, 0)) == Op::Cast)) {
      study_test(id);
    }
  }
}

void RangeChecks::study_regions(Id id) {
  const Op op = m_.op(id);
  if (op == Op::If) {
    for (const bool truth : {true, false}) {
      const Range side = truth ? m_.first_region(id) : m_.second_region(id);
      if (side.begin == side.end) continue;
      const Prover::Given given(prover_, m_.operand(id, 0), truth);
      study(side);
    }
    return;
  }
  // Hoist checks out of innermost loops: they block LLVM's vectoriser, and wide loads on a GPU.
  if (op == Op::For && may_copy_ && !has_lanes_ && m_[id].ref - id <= kMaxHoistingLoop &&
      !has_op(m_, id, Op::For) && !has_op(m_, id, Op::While) &&
      can_be_copied(m_, m_.first_region(id))) {
    hoisting_loop_ = id;
  }
  const bool opens_lanes = m_.lanes(id).width > 1;
  const bool outer = std::exchange(has_lanes_, has_lanes_ || opens_lanes);
  study(m_.first_region(id));
  has_lanes_ = outer;
  if (opens_lanes) find_scattered(id);
  hoisting_loop_ = kNoId;
  if (op != Op::While) return;
  const Prover::Given given(prover_, m_.operand(m_.first_region(id).end, 0), true);
  study(m_.second_region(id));
}

template <class Prove>
bool RangeChecks::is_assumed(Prove prove) {
  return is_proven(prove(kWhileCompiling)) || assumptions_.assume(m_, prove(kBeforeLaunch));
}

void RangeChecks::study_access(Id id) {
  const Ids indices = m_.access(id).indices;
  const BufferId bounding = bounding_buffer(m_, id);
  std::vector<Ends> open(indices.size());
  Claim hoisted = hoisting_loop_ == kNoId ? Claim() : Clauses{};
  for (std::uint32_t axis = 0; axis < indices.size(); ++axis) {
    const Linear above = prover_.form_of(indices[axis]).plus(-origin_of(m_.buffer(bounding), axis));
    const Linear below = prover_.length_of(bounding, axis).minus(above).plus(-1);
    const auto stays_open = [&](const Linear& room) {
      if (is_assumed([&](Horizon at) { return prover_.not_negative(room, at); })) return false;
      if (hoisted) hoisted = both(hoisted, prover_.not_negative(room, hoisting_loop_));
      return true;
    };
    const bool low = stays_open(above);
    open[axis] =
        stays_open(below) ? (low ? Ends::kBoth : Ends::kHigh) : (low ? Ends::kLow : Ends::kNeither);
  }
  if (std::ranges::all_of(open, [](Ends ends) { return ends == Ends::kNeither; })) return;
  open_[id] = std::move(open);
  hoist(id, hoisted);
}

void RangeChecks::study_test(Id id) {
  const Id condition = m_.op(id) == Op::Check ? m_.operand(id, 0) : id;
  const auto prove = [&](Horizon at) { return prover_.holds(condition, at); };
  // A bare comparison may be the user's own, so add no assumption for it: breaking one recompiles.
  if (id == condition ? is_proven(prove(kWhileCompiling)) : is_assumed(prove)) {
    settled_.insert(id);
  } else if (id != condition && hoisting_loop_ != kNoId) {
    hoist(id, prove(hoisting_loop_));
  }
}

void RangeChecks::hoist(Id id, const Claim& claim) {
  if (!claim) return;
  const auto known = fast_paths_.find(hoisting_loop_);
  const Claim all = known == fast_paths_.end() ? claim : both(known->second.clauses, claim);
  if (!all || all->size() > kMaxHoistedClauses) return;
  FastPath& path = fast_paths_[hoisting_loop_];
  path.range = {hoisting_loop_, m_.next(hoisting_loop_)};
  path.clauses = *all;
  path.covered.insert(id);
  covered_.insert(id);
}

bool RangeChecks::has_roots(Id access) const {
  const Ids indices = m_.access(access).indices;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    if (open_.at(access)[axis] != Ends::kNeither && m_.constant(indices[axis])) return false;
  }
  return true;
}

void RangeChecks::cover(Id access, FastPath& path) {
  path.covered.insert(access);
  covered_.insert(access);
  for (std::uint32_t axis = 0; axis < open_.at(access).size(); ++axis) {
    if (open_.at(access)[axis] == Ends::kNeither) continue;
    const auto [root, offset] = peel(m_, m_.access(access).indices[axis]);
    const FastPath::Axis key{bounding_buffer(m_, access), axis, root};
    FastPath::Offsets& known = path.stencils.try_emplace(key, offset, offset).first->second;
    known = {std::min(known.lowest, offset), std::max(known.highest, offset)};
  }
}

void RangeChecks::find_stencils(Range range, bool takes_pairs) {
  if (open_.lower_bound(range.begin) == open_.lower_bound(range.end)) return;
  const Stencils stencils(*this, range);
  FastPath* path = nullptr;
  for (const auto& [first, stencil] :
       stencils.large_ones(target_.costs().min_stencil_points, takes_pairs)) {
    const bool overlaps = path != nullptr && first < path->range.end;
    const Id start = overlaps ? path->range.begin : first;
    const auto is_known = [&](Id index) { return is_known_before(index, start); };
    if (!std::ranges::all_of(m_.access(stencil->accesses.front()).indices, is_known) ||
        !can_be_copied(m_, stencil->range)) {
      continue;
    }
    if (!overlaps) path = &(fast_paths_[first] = {stencil->range});
    path->range.end = std::max(path->range.end, stencil->range.end);
    for (const Id access : stencil->accesses) cover(access, *path);
  }
  for (Id id = range.begin; id < range.end; id = m_.next(id)) {
    if (!is_region(m_.op(id))) continue;
    const bool is_innermost = m_.op(id) == Op::For && !has_op(m_, id, Op::For);
    const bool outer = std::exchange(has_lanes_, has_lanes_ || m_.lanes(id).width > 1);
    const bool has_simd = has_lanes_ && target_.capabilities().simd_lanes;
    find_stencils(m_.first_region(id), is_innermost && !has_simd);
    has_lanes_ = outer;
    if (m_.first_region(id).end != m_[id].ref) find_stencils(m_.second_region(id), false);
  }
}

}  // namespace taichi_like::codegen
