// Linear forms over the IR's integer values, and conditions on them. Their arithmetic is exact.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "codegen/analysis/intervals.h"

namespace taichi_like::codegen {

struct Linear {
  std::map<ir::Id, Wide> terms;  // each value's coefficient, never zero
  Wide constant = 0;

  static Linear of(ir::Id value) { return {{{value, 1}}}; }
  // This form plus `factor` times the other.
  Linear plus(const Linear& other, Wide factor = 1) const;
  Linear plus(Wide amount) const { return {terms, constant + amount}; }
  Linear minus(const Linear& other) const { return plus(other, -1); }
  Linear times(Wide factor) const { return Linear{}.plus(*this, factor); }
  // Whether the form is small enough that another elimination step cannot overflow `Wide`.
  bool is_modest() const;

  bool operator==(const Linear&) const = default;
};

// A disjunction: it holds if at least one of its forms is non-negative.
using Clause = std::vector<Linear>;
using Clauses = std::vector<Clause>;

// The result of a proof: the goal holds if all these clauses do. An empty list means that the goal
// is proven, and nullopt that no proof was found.
using Claim = std::optional<Clauses>;

inline bool is_proven(const Claim& claim) { return claim && claim->empty(); }
// Adds a clause. Of two that differ only in their constant, it keeps the stronger.
void add_clause(Clauses& clauses, const Clause& clause);
// The conjunction of two claims.
Claim both(Claim a, const Claim& b);
// Their disjunction, or a stronger claim if that would be too large.
Claim either(const Claim& a, const Claim& b);

}  // namespace taichi_like::codegen
