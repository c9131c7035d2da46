#include "codegen/autodiff/mark_keeper.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "codegen/autodiff/marks.h"
#include "codegen/autodiff/normalise.h"
#include "codegen/autodiff/rules.h"
#include "codegen/ir/real.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// `factor * slope`, where zero times an infinite slope is zero. Testing only the factor would lose
// the factor's own derivative wherever it crosses zero, as log(J) does in a body at rest.
Real times_slope(Real factor, Real slope) {
  const Real is_finite = abs(slope) < std::numeric_limits<double>::infinity();
  const Real counts = is_finite.apply(Op::Or, factor.apply(Op::Ne, factor.like(0)));
  return factor * where(counts, slope, slope.like(0));
}

bool can_be_steep(Op op) {
  return op == Op::Div || op == Op::Sqrt || op == Op::Rsqrt ||
         (is_library_call(op) && op != Op::Sin && op != Op::Cos);
}

// Finds the values with no released form: those that depend on a held value through the result of a
// branch or a loop.
std::vector<bool> find_stuck(const Module& m) {
  std::vector<bool> holds(m.size());
  std::vector<bool> is_stuck(m.size());
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    Values regions;
    for (Id id = 0; id < m.size(); ++id) {
      while (!regions.empty() && id > m[regions.back()].ref) regions.pop_back();
      const Op op = m.op(id);
      if (is_region(op)) regions.push_back(id);
      const Ids operands = m.operands(id);
      if (op == Op::Tangent) {
        holds[id] = is_held(m, id);
        is_stuck[id] = holds[id] && is_stuck[operands[0]];
      } else if (is_pure(op)) {
        holds[id] = std::ranges::any_of(operands, [&](Id x) { return holds[x]; });
        is_stuck[id] = std::ranges::any_of(operands, [&](Id x) { return is_stuck[x]; });
      } else if (!regions.empty() && (id == regions.back() || id == m[regions.back()].ref ||
                                      id == m.first_region(regions.back()).end)) {
        const Id region = regions.back();
        const auto is_carried = [&](Id x) { return holds[x] && is_float(m.type(x)); };
        if (std::ranges::none_of(operands, is_carried)) continue;
        const auto stick = [&](Id value) {
          has_grown |= !is_stuck[value];
          holds[value] = true;
          is_stuck[value] = true;
        };
        for (std::size_t k = 0; k < m[region].count; ++k) {
          stick(m.result(region, k));
          if (is_loop(m.op(region))) stick(Module::argument(region, m.rank(region) + k));
        }
      }
    }
  }
  return is_stuck;
}

}  // namespace

bool MarkKeeper::is_stuck(Id id) {
  if (is_stuck_.empty()) is_stuck_ = find_stuck(in);
  return is_stuck_[id] && is_float(in.type(id));
}

Id MarkKeeper::released(Id id) {
  const Id held = map(id);
  const auto found = released_.find(held);
  return found == released_.end() ? held : found->second;
}

Values MarkKeeper::released(Ids ids) {
  Values all;
  for (const Id id : ids) all.push_back(released(id));
  return all;
}

void MarkKeeper::copy_with(Id id, Ids operands) {
  for (std::size_t k = 0; k < operands.size(); ++k) bind(in.operand(id, k), operands[k]);
  copy(id);
}

void MarkKeeper::copy_with_marks(Id id, bool is_active) {
  const Ids operands = in.operands(id);
  const Values plain = map(operands);
  if (in.op(id) == Op::Tangent) {
    bind(id, out.tangent(plain[is_active ? 1 : 0], plain[1], plain[2]));
    if (is_held(in, id)) released_.try_emplace(map(id), released(operands[0]));
    return;
  }
  const Values free = released(operands);
  if (free == plain) return copy(id);
  copy_with(id, free);
  const Id free_result = map(id);
  copy_with(id, plain);
  if (map(id) != free_result) released_.try_emplace(map(id), free_result);
}

Id MarkKeeper::times_derivative(Id id, std::size_t k, Id seed) {
  const Op op = in.op(id);
  if (op == Op::Tangent) return times_partial(out, op, map(in.operands(id)), map(id), k, seed);
  const bool has_coefficient =
      op != Op::Add && op != Op::Sub && op != Op::Neg && op != Op::Cast && op != Op::Select;
  if (has_coefficient && std::ranges::any_of(in.operands(id), [&](Id x) { return is_stuck(x); })) {
    refuse_derivative(
        in.signature, in[id].location,
        "a func with a gradient of its own branches or loops on an argument, and also "
        "depends on the variable through `self` or a field. Pass that as an argument.");
  }
  const Values operands = released(in.operands(id));
  const Id result = released(id);
  if (!can_be_steep(op)) return times_partial(out, op, operands, result, k, seed);
  const Real first{&out, operands.front()};
  const Real last{&out, operands.back()};
  const Real slope =
      op == Op::Pow && k == 0
          ? times_slope(last, first.apply(Op::Pow, last + -1))
          : Real{&out, times_partial(out, op, operands, result, k, first.like(1).id)};
  return times_slope({&out, seed}, slope).id;
}

}  // namespace taichi_like::codegen
