// Loop distribution within one vector of iterations, for a loop with a loop-carried dependence.
// The instructions that do not depend on memory that the loop writes run first, vectorised. The
// rest then run as scalar code, lane by lane, in the order of the iterations.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/analysis/variance.h"
#include "codegen/ir/module.h"

namespace taichi_like::codegen {

class LoopDistribution {
 public:
  // Whether the loop holds only instructions that this analysis can place.
  static bool is_possible(const ir::Module& module, ir::Id loop);

  LoopDistribution(const ir::Module& module, ir::Id loop, const Variance& variance);

  // Whether an instruction depends on memory that the loop writes, and so is not vectorised.
  bool is_dependent(ir::Id id) const { return has(id, kDependent); }
  // Whether it is in the scalar part. An `if` with an independent condition can be in both.
  bool is_sequential(ir::Id id) const { return has(id, kSequential); }
  // Whether the scalar part reads this value from the vectorised part.
  bool is_spilled(ir::Id id) const { return has(id, kSpilled); }
  // The fraction of the scalar loop's cost that distribution saves.
  double saving() const;

 private:
  enum Flag : std::uint8_t { kDependent = 1, kSequential = 2, kSpilled = 4 };

  bool has(ir::Id id, Flag flag) const {
    return m_.contains(loop_, id) && (flags_[id - loop_] & flag) != 0;
  }
  void set(ir::Id id, int flags) { flags_[id - loop_] |= flags; }
  bool mark_dependent(ir::Range range);
  void mark_needed();
  void need(ir::Id value);

  const ir::Module& m_;
  ir::Id loop_;
  const Variance& variance_;
  std::vector<bool> written_;
  std::vector<std::uint8_t> flags_;
};

}  // namespace taichi_like::codegen
