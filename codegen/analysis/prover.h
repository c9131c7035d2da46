// Proves inequalities between integer values, from loop bounds, the tests that enclose a place, and
// what clamps, wraps and quotients can give. It eliminates one value at a time, latest first, as
// in Fourier-Motzkin elimination. It stops at the values that are known at some horizon, and
// leaves a claim about those to be tested there:
//
//   for i in range(1, n): a[i - 1]     i - 1 >= 0           is proven
//                                      i - 1 < extent(a)    follows if extent(a) - n + 1 >= 0
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "codegen/analysis/linear.h"

namespace taichi_like::codegen {

// A place at which a claim could be tested: before an instruction, or one of these.
using Horizon = std::int64_t;
inline constexpr Horizon kWhileCompiling = -2;
inline constexpr Horizon kBeforeLaunch = -1;

class Prover {
 public:
  explicit Prover(const ir::Module& module);

  // While it lives, the prover knows the value of a condition.
  class Given {
   public:
    Given(Prover& prover, ir::Id condition, bool truth);
    ~Given();
    Given(const Given&) = delete;
    Given& operator=(const Given&) = delete;

   private:
    Prover& prover_;
    std::size_t before_;
  };

  // An integer's exact value, in terms of others.
  Linear form_of(ir::Id value) const { return form_of(value, 0); }
  // The length of an axis. The module must have the Extent of each axis of an array.
  Linear length_of(ir::BufferId buffer, std::uint32_t axis) const;
  // Whether a value can be computed at the horizon, without touching memory.
  bool is_known(ir::Id value, Horizon horizon) const { return since_[value] < horizon; }

  Claim not_negative(const Linear& form, Horizon horizon);
  Claim holds(ir::Id condition, Horizon horizon);

 private:
  Linear form_of(ir::Id value, int depth) const;
  std::optional<Linear> unwrapped(ir::Id value, int depth) const;
  Interval bounds(const Linear& form) const;
  ir::Id latest(const Linear& form) const;

  void learn(ir::Id condition, bool truth, int depth);
  void learn(const Linear& form, int depth = 0);
  void learn_not_zero(const Linear& form);

  Claim prove(const Linear& goal, int depth);
  Claim prove_condition(ir::Id condition, bool truth, int depth);
  Claim by_fact(const Linear& goal, ir::Id value, const Linear& fact, int depth);
  Claim by_bound(const Linear& goal, ir::Id value, const Linear& bound, int depth);
  Claim by_cases(const Linear& goal, ir::Id value, ir::Ids choice, int depth);
  Claim by_definition(const Linear& goal, ir::Id value, int depth);
  Claim by_division(const Linear& goal, ir::Id value, int depth);

  const ir::Module& m_;
  Intervals intervals_;
  std::vector<Horizon> since_;                   // each value is known at any later horizon
  std::map<ir::Id, std::vector<Linear>> facts_;  // forms that are not negative, by latest value
  ir::Values learnt_;                            // the keys of the facts, in order
  std::map<std::pair<ir::BufferId, std::uint64_t>, ir::Id> extents_;
  Horizon horizon_ = kWhileCompiling;
  int steps_left_ = 0;
};

// Adds the Extent of each axis of each array that the module does not name yet.
void name_all_extents(ir::Module& module);

}  // namespace taichi_like::codegen
