#include "codegen/analysis/patterns.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "codegen/analysis/values.h"
#include "codegen/ir/bounds.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// Bounds moduli, factors and distances, so that neither a product nor any lane overflows.
constexpr std::int64_t kLimit = 1 << 24;

}  // namespace

Patterns::Patterns(const Module& module, Id loop, const Variance& variance, int length)
    : m_(module),
      loop_(loop),
      variance_(variance),
      even_(length),
      written_(written_buffers(module, loop)) {
  for (Id id = loop + 1; id < m_[loop].ref; ++id) {
    Fact found = infer(id);
    found.residue &= found.modulus - 1;
    if (std::ranges::any_of(found.pattern,
                            [](std::int64_t step) { return std::abs(step) > kLimit; })) {
      found.pattern.clear();
    }
    facts_.push_back(std::move(found));
  }
}

Patterns::Fact Patterns::fact(Id id) const {
  if (const auto constant = m_.integer(id)) return {even_, kLimit, *constant & (kLimit - 1)};
  return m_.contains(loop_, id) ? facts_[id - loop_ - 1] : Fact{even_};
}

bool Patterns::are_even(Ids ids) const {
  return std::ranges::all_of(ids, [&](Id id) { return fact(id).pattern == even_; });
}

Patterns::Fact Patterns::infer(Id id) const {
  const Instruction& at = m_[id];
  if (!is_integer(at.type) || is_access(at.op) || at.op == Op::Local) return {};
  Fact found;
  if (at.op == Op::Argument && at.ref == loop_ && id == loop_ + m_.rank(loop_))
    return infer_index();
  if (is_pure(at.op) && !is_ambient(at.op) && is_signed(at.type) && bit_width(at.type) >= 32) {
    found = infer_arithmetic(id);
  }
  const bool loads_constant = at.op == Op::Result && m_.op(at.ref) == Op::Load &&
                              !written_[m_[at.ref].ref] && !m_.buffer(m_[at.ref].ref).may_alias;
  const bool follows_operands = is_pure(at.op) || loads_constant;
  if (variance_.is_uniform(id) ||
      (follows_operands && are_even(m_.operands(loads_constant ? at.ref : id)))) {
    found.pattern = even_;
  }
  return found;
}

Patterns::Fact Patterns::infer_index() const {
  Fact index{even_};
  std::iota(index.pattern.begin(), index.pattern.end(), 0);
  if (const auto begin = m_.integer(m_.operand(loop_, 2 * (m_.rank(loop_) - 1)))) {
    index.modulus = std::ssize(even_);
    index.residue = *begin;
  }
  return index;
}

Patterns::Fact Patterns::infer_arithmetic(Id id) const {
  const Ids operands = m_.operands(id);
  Fact a = fact(operands.front());
  const Fact b = fact(operands.back());
  const std::int64_t constant = m_.integer(operands.back()).value_or(0);
  const bool is_small = 0 < constant && constant <= kLimit;
  const Op op = m_.op(id);
  switch (op) {
    case Op::Add:
    case Op::Sub: {
      const std::int64_t sign = op == Op::Add ? 1 : -1;
      if (b.pattern.empty()) a.pattern.clear();
      for (std::size_t k = 0; k < a.pattern.size(); ++k) a.pattern[k] += sign * b.pattern[k];
      return {a.pattern, std::min(a.modulus, b.modulus), a.residue + (sign * b.residue)};
    }
    case Op::Mul:
      if (!is_small) return {};
      for (std::int64_t& step : a.pattern) step *= constant;
      return {a.pattern, std::gcd(a.modulus * constant, kLimit), a.residue * constant};
    case Op::Div:
    case Op::Rem:
      if (!upper_bound(m_, operands.front())) return {};
      [[fallthrough]];
    case Op::FloorDiv:
    case Op::Mod:
      return is_small ? divide(a, constant, op == Op::Div || op == Op::FloorDiv) : Fact{};
    case Op::Shr:
      return is_small && constant <= 24 ? divide(a, std::int64_t{1} << constant, true) : Fact{};
    case Op::And:
      return is_small ? divide(a, constant + 1, false) : Fact{};
    default:
      return {};
  }
}

Patterns::Fact Patterns::divide(const Fact& whole, std::int64_t divisor, bool wants_quotient) {
  if (!std::has_single_bit(static_cast<std::uint64_t>(divisor))) return {};
  const int shift = std::countr_zero(static_cast<std::uint64_t>(divisor));
  const auto part = [&](std::int64_t x) { return wants_quotient ? x >> shift : x & (divisor - 1); };
  Fact result{whole.pattern,
              wants_quotient ? std::max<std::int64_t>(whole.modulus >> shift, 1) : whole.modulus,
              part(whole.residue)};
  if (!wants_quotient && whole.modulus >= divisor) result.modulus = kLimit;
  for (std::int64_t& step : result.pattern) {
    // If only the low bits of the first lane are known, no lane's offset may carry beyond them.
    const std::int64_t low = whole.residue + step;
    if (whole.modulus < divisor && (low < 0 || low >= whole.modulus)) return {};
    step = part(low) - part(whole.residue);
  }
  return result;
}

}  // namespace taichi_like::codegen
