// Proves inequalities between integer values, from loop bounds, enclosing conditions, and the
// ranges of clamps, remainders and quotients. It eliminates one value at a time, latest definition
// first, as in Fourier-Motzkin elimination. When only values that are available at a chosen program
// point (the horizon) remain, it returns the rest of the goal as a claim to test there:
//
//   for i in range(1, n): a[i - 1]     i - 1 >= 0           is proven
//                                      i - 1 < extent(a)    follows if extent(a) - n + 1 >= 0
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "codegen/analysis/linear.h"

namespace taichi_like::codegen {

// A point at which a claim can be tested: just before the instruction with this id, or one of the
// two constants below.
using Horizon = std::int64_t;
inline constexpr Horizon kWhileCompiling = -2;
inline constexpr Horizon kBeforeLaunch = -1;

class Prover {
 public:
  explicit Prover(const ir::Module& module);

  // Makes the prover assume the outcome of a condition, for the lifetime of this object.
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

  // A linear form that equals an integer exactly. An operation that may overflow stays one term.
  Linear form_of(ir::Id value) const { return form_of(value, 0); }
  // The length of a buffer's axis. For an array, name_all_extents() must have run.
  Linear length_of(ir::BufferId buffer, std::uint32_t axis) const;
  // Whether a value can be computed at the horizon without loads.
  bool is_known(ir::Id value, Horizon horizon) const { return since_[value] < horizon; }

  // What remains to be tested at the horizon to show that `form >= 0`.
  Claim not_negative(const Linear& form, Horizon horizon);
  // The same, to show that a condition is true.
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
  std::vector<Horizon> since_;                   // each value is available at every later horizon
  std::map<ir::Id, std::vector<Linear>> facts_;  // non-negative forms, by their latest value
  ir::Values learnt_;  // the keys of facts_, as a stack for Given to unwind
  std::map<std::pair<ir::BufferId, std::uint64_t>, ir::Id> extents_;
  Horizon horizon_ = kWhileCompiling;
  int steps_left_ = 0;
};

// Adds an Extent instruction for each axis of an array that has none yet.
void name_all_extents(ir::Module& module);

}  // namespace taichi_like::codegen
