#include "codegen/analysis/assumptions.h"

#include <algorithm>

namespace taichi_like::codegen {

using namespace ir;

namespace {

// Each costs every launch a few nanoseconds.
constexpr std::size_t kMaxClauses = 256;

std::uint32_t input_of(const Module& m, Id ambient) {
  const Instruction& at = m[ambient];
  if (at.op == Op::Param) return at.ref;
  std::size_t position = m.signature.params.size() + m.axis(ambient);
  for (const Buffer& buffer : std::span(m.signature.buffers).first(at.ref))
    position += buffer.kind == BufferKind::Array ? buffer.rank : 0;
  return static_cast<std::uint32_t>(position);
}

}  // namespace

bool Assumptions::assume(const Module& m, const Claim& claim) {
  if (is_proven(claim)) return true;
  if (!claim || !is_open_) return false;
  Clauses wanted;
  for (const Clause& clause : *claim) {
    Clause& own = wanted.emplace_back();
    bool is_unknown = false;
    for (const Linear& form : clause) {
      own.push_back({{}, form.constant});
      for (const auto& [id, coefficient] : form.terms) {
        const auto value = HostValue::of(m, id, [&](Id ambient) { return input_of(m, ambient); });
        if (!value) return false;
        is_unknown |= value->reads_word_below(unknown_);
        const auto position = static_cast<Id>(std::ranges::find(values_, value) - values_.begin());
        if (position == values_.size()) values_.push_back(*value);
        own.back() = own.back().plus(Linear::of(position), coefficient);
      }
    }
    if (is_unknown || holds(own, sample_)) continue;
    if (std::ranges::count(refuted_, own) == 0) refuted_.push_back(own);
    return false;
  }
  Clauses all = clauses_;
  for (const Clause& clause : wanted) add_clause(all, clause);
  if (all.size() > kMaxClauses) return false;
  clauses_ = std::move(all);
  return true;
}

bool Assumptions::holds(const Clause& clause, std::span<const abi::Word> inputs) const {
  return std::ranges::any_of(clause, [&](const Linear& form) {
    Wide sum = form.constant;
    for (const auto& [position, coefficient] : form.terms)
      sum += coefficient * value_of(values_[position].evaluate(inputs));
    return sum >= 0;
  });
}

bool Assumptions::hold(std::span<const abi::Word> inputs) const {
  return std::ranges::all_of(clauses_, [&](const Clause& clause) { return holds(clause, inputs); });
}

bool Assumptions::answer_alike(const Assumptions& fresh) const {
  const auto now_holds = [&](const Clause& clause) { return holds(clause, fresh.sample_); };
  return is_open_ == fresh.is_open_ && hold(fresh.sample_) &&
         std::ranges::none_of(refuted_, now_holds);
}

}  // namespace taichi_like::codegen
