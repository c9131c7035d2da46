// Linear forms over integer values, and conditions made of them. The arithmetic never wraps.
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
  // Whether another step of elimination is sure not to overflow.
  bool is_modest() const;

  bool operator==(const Linear&) const = default;
};

// Holds if one of its forms is not negative.
using Clause = std::vector<Linear>;
using Clauses = std::vector<Clause>;

// What is left to show of a goal: it follows if all the clauses hold. With no clauses it is
// proven, and with no value no proof was found.
using Claim = std::optional<Clauses>;

inline bool is_proven(const Claim& claim) { return claim && claim->empty(); }
// Keeps the stronger of two clauses that differ only in their constant.
void add_clause(Clauses& clauses, const Clause& clause);
Claim both(Claim a, const Claim& b);
Claim either(const Claim& a, const Claim& b);

}  // namespace taichi_like::codegen
