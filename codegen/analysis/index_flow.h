// Follows indices through the calls and locals of a front end's module. The dependence test cannot
// see through a call that is not inlined, so it must not lose sight of the indices that it needs.
#pragma once

#include <map>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// Marks the values and locals that some index is computed from, for each buffer that a parallel
// loop both reads and writes.
std::vector<bool> index_slice(const ir::Module& module);

// Finds the integer parameters that get one value in all calls that a range reaches, such as the
// index of the loop around it.
class InvariantArguments {
 public:
  explicit InvariantArguments(const ir::Module& module);

  // For each function that is called: the value of each parameter, or kNoId if that varies. The
  // values are visible at the start of the range.
  std::map<ir::Id, ir::Values> in(ir::Range range) const;

 private:
  ir::Id trace(ir::Id value, const std::map<ir::Id, ir::Values>& known, ir::Id visible_end) const;

  const ir::Module& m_;
  std::vector<bool> has_later_calls_;
  // By local and component, the initial value of those that never change.
  std::map<std::pair<ir::Id, ir::Id>, ir::Id> constants_;
};

}  // namespace taichi_like::codegen
