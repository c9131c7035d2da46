#include "codegen/analysis/linear.h"

#include <algorithm>

namespace taichi_like::codegen {

Linear Linear::plus(const Linear& other, Wide factor) const {
  Linear sum = plus(factor * other.constant);
  for (const auto& [value, coefficient] : other.terms) {
    sum.terms[value] += factor * coefficient;
    if (sum.terms[value] == 0) sum.terms.erase(value);
  }
  return sum;
}

bool Linear::is_modest() const {
  constexpr std::size_t kMaxTerms = 8;
  const auto is_within = [](Wide value, int bits) {
    return -(Wide{1} << bits) < value && value < Wide{1} << bits;
  };
  return terms.size() <= kMaxTerms && is_within(constant, 90) &&
         std::ranges::all_of(terms, [&](const auto& term) { return is_within(term.second, 28); });
}

void add_clause(Clauses& clauses, const Clause& clause) {
  for (Clause& known : clauses) {
    if (known == clause) return;
    if (known.size() != 1 || clause.size() != 1 || known[0].terms != clause[0].terms) continue;
    known[0].constant = std::min(known[0].constant, clause[0].constant);
    return;
  }
  clauses.push_back(clause);
}

Claim both(Claim a, const Claim& b) {
  if (!a || !b) return std::nullopt;
  for (const Clause& clause : *b) add_clause(*a, clause);
  return a;
}

Claim either(const Claim& a, const Claim& b) {
  constexpr std::size_t kMaxClauses = 6;
  constexpr std::size_t kMaxForms = 6;
  if (!a || !b) return a ? a : b;
  if (a->size() * b->size() > kMaxClauses) return a;
  Clauses clauses;
  for (const Clause& first : *a) {
    for (const Clause& second : *b) {
      Clause joined = first;
      for (const Linear& form : second) {
        const auto like = std::ranges::find(joined, form.terms, &Linear::terms);
        if (like != joined.end()) {
          like->constant = std::max(like->constant, form.constant);
        } else if (joined.size() < kMaxForms) {
          joined.push_back(form);
        }
      }
      add_clause(clauses, joined);
    }
  }
  return clauses;
}

}  // namespace taichi_like::codegen
