#include "codegen/autodiff/access_order.h"

#include <array>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen {

using namespace ir;

AccessOrder::AccessOrder(const Module& module) : m_(module), loops_(module.size(), kNoId) {
  Id open = kNoId;
  for (Id id = 0; id < m_.size(); ++id) {
    while (open != kNoId && id > m_[open].ref) open = loops_[open];
    loops_[id] = open;
    if (repeats(m_.op(id))) open = id;
  }
}

Id AccessOrder::outermost_loop(Id id) const {
  Id loop = loops_[id];
  while (loop != kNoId && loops_[loop] != kNoId) loop = loops_[loop];
  return loop;
}

Values AccessOrder::common_loops(Id a, Id b) const {
  Values loops;
  for (Id loop = loops_[a]; loop != kNoId; loop = loops_[loop]) {
    if (m_.contains(loop, b)) loops.insert(loops.begin(), loop);
  }
  return loops;
}

// Whether the indices differ by a constant throughout `loop`, or with kNoId, within one iteration.
bool AccessOrder::are_apart(Id a, Id b, Id loop) const {
  return codegen::are_apart(m_, a, b,
                            [&](Id root) { return loop == kNoId || !m_.contains(loop, root); });
}

// The dependence distance along an induction variable: how many iterations after `first` the
// `second` reaches the same element.
std::optional<std::int64_t> AccessOrder::distance(Id first, Id second, Id index) const {
  const Ids x = m_.access(first).indices;
  const Ids y = m_.access(second).indices;
  for (std::size_t axis = 0; axis < x.size(); ++axis) {
    const Shifted i = peel(m_, x[axis]);
    const Shifted j = peel(m_, y[axis]);
    if (i.root == index && j.root == index) return i.offset - j.offset;
  }
  return std::nullopt;
}

bool AccessOrder::may_follow(Id first, Id second) {
  for (const Id loop : common_loops(first, second)) {
    if (are_apart(first, second, loop)) return false;
    if (m_.op(loop) != Op::For && m_.op(loop) != Op::Parallel) return true;
    for (std::uint32_t axis = 0; axis < m_.rank(loop); ++axis) {
      if (const auto steps = distance(first, second, Module::argument(loop, axis))) {
        if (*steps != 0) return *steps > 0;
      } else if (!footprints_.try_emplace(loop, m_, loop)
                      .first->second.is_owned_along(std::array{first, second}, axis)) {
        return true;
      }
    }
  }
  return first < second && !are_apart(first, second, kNoId);
}

}  // namespace taichi_like::codegen
