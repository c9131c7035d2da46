#include "codegen/analysis/affine.h"

#include <algorithm>

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr int kMaxDepth = 7;
constexpr std::size_t kMaxTests = 16;
constexpr std::size_t kMaxBounds = 4;

}  // namespace

Affine::Affine(const Module& module, Id loop, const Sharing& sharing)
    : m_(module), loop_(loop), sharing_(sharing), interior_(module, loop) {
  Values open{kNoId};
  for (Id id = loop; id < m_[loop].ref; ++id) {
    enclosing_ifs_.push_back(open.back());
    if (m_.op(id) == Op::If) open.push_back(id);
    if (open.back() != kNoId && m_[open.back()].ref == id) open.pop_back();
  }
}

Linear Affine::form_of(Id value, int depth) const {
  if (value == kNoId) return {};
  if (const auto constant = m_.constant(value)) return {{}, value_of(*constant)};
  const Op op = m_.op(value);
  if (!is_pure(op) || is_ambient(op) || depth == kMaxDepth ||
      !is_integer(m_.type(m_.operands(value).back()))) {
    return Linear::of(value);
  }
  const auto operand = [&](std::size_t k) { return form_of(m_.operand(value, k), depth + 1); };
  const std::int64_t factor = m_.integer(m_.operands(value).back()).value_or(kSmallSpan);
  Linear form = Linear::of(value);
  const auto inside = interior_.outcomes().find(value);
  if (inside != interior_.outcomes().end() && inside->second.operand != kNoId) {
    form = form_of(inside->second.operand, depth + 1).minus(form_of(inside->second.lap, depth + 1));
  } else if (op == Op::Cast && bit_width(m_.type(value)) >= 32) {
    form = operand(0);
  } else if (op == Op::Neg) {
    form = operand(0).times(-1);
  } else if (op == Op::Add || op == Op::Sub) {
    form = operand(0).plus(operand(1), op == Op::Add ? 1 : -1);
  } else if (op == Op::Mul && -kSmallSpan < factor && factor < kSmallSpan) {
    form = operand(0).times(factor);
  } else if (op == Op::Shl && 0 <= factor && factor < 28) {
    form = operand(0).times(Wide{1} << factor);
  }
  return form.is_modest() ? form : Linear::of(value);
}

Wide Affine::scale(const Linear& form, std::uint32_t axis) const {
  const auto term = form.terms.find(Module::argument(loop_, axis));
  return term == form.terms.end() ? 0 : term->second;
}

Linear Affine::offset_of(Linear form) const {
  for (std::uint32_t axis = 0; axis < m_.rank(loop_); ++axis)
    form.terms.erase(Module::argument(loop_, axis));
  return form;
}

bool Affine::is_fixed(const Linear& form) const {
  return std::ranges::all_of(form.terms, [&](const auto& term) {
    return sharing_.axes_of(term.first) == 0 &&
           sharing_.footprint().is_fixed_per_iteration(term.first);
  });
}

void Affine::add_tests(Id condition, bool truth, int depth, std::vector<Test>& tests) const {
  const Op op = m_.op(condition);
  if (depth == kMaxDepth || tests.size() == kMaxTests) return;
  if (op == Op::Not || op == (truth ? Op::And : Op::Or)) {
    for (const Id term : m_.operands(condition))
      add_tests(term, op == Op::Not ? !truth : truth, depth + 1, tests);
  } else if ((op == Op::Cast || info(op).form == Form::Compare) &&
             is_integer(m_.type(m_.operand(condition, 0)))) {
    tests.push_back({condition, truth});
  }
}

std::vector<Affine::Test> Affine::tests_around(Id id) const {
  std::vector<Test> tests;
  Id branch = enclosing_ifs_[id - loop_];
  for (std::size_t k = 0; branch != kNoId && k < kMaxTests; ++k) {
    add_tests(m_.operand(branch, 0), id < m_.first_region(branch).end, 0, tests);
    branch = enclosing_ifs_[branch - loop_];
  }
  return tests;
}

std::vector<Linear> Affine::bounds_of_axis(std::uint32_t axis, Id id, bool lower) const {
  const Linear index = Linear::of(Module::argument(loop_, axis));
  std::vector found{form_of(m_.operand(loop_, (2 * axis) + (lower ? 0 : 1))).plus(lower ? 0 : -1)};
  for (const auto [comparison, truth] : tests_around(id)) {
    const Op op = m_.op(comparison);
    if (op != Op::Lt && op != Op::Le) continue;
    Linear room = form_of(m_.operand(comparison, 1)).minus(form_of(m_.operand(comparison, 0)));
    if (op == Op::Lt) room = room.plus(-1);
    if (!truth) room = room.times(-1).plus(-1);
    const Linear bound = index.plus(room, lower ? -1 : 1);
    if (is_fixed(bound)) found.push_back(bound);
  }
  return found;
}

std::vector<Linear> Affine::bounds(const Linear& form, Id id, bool lower) const {
  std::vector found{offset_of(form)};
  for (std::uint32_t axis = 0; axis < m_.rank(loop_); ++axis) {
    const Wide factor = scale(form, axis);
    if (factor == 0) continue;
    std::vector<Linear> longer;
    for (const Linear& end : bounds_of_axis(axis, id, lower == (factor > 0))) {
      for (const Linear& rest : found) longer.push_back(rest.plus(end, factor));
    }
    longer.resize(std::min(longer.size(), kMaxBounds));
    found = std::move(longer);
  }
  return found;
}

}  // namespace taichi_like::codegen
