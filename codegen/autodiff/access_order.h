// A dependence test: in which order two accesses of a kernel can reach the same element.
#pragma once

#include <map>

#include "codegen/analysis/footprint.h"

namespace taichi_like::codegen {

class AccessOrder {
 public:
  explicit AccessOrder(const ir::Module& module);

  // Whether `second` may reach an element after `first` has. Both access the same buffer, and the
  // answer is true when in doubt. A parallel loop is treated as running in order, which it does if
  // it has a one-sided dependence.
  bool may_follow(ir::Id first, ir::Id second);
  // The outermost loop around an instruction, or kNoId.
  ir::Id outermost_loop(ir::Id id) const;

 private:
  ir::Values common_loops(ir::Id a, ir::Id b) const;
  bool are_apart(ir::Id a, ir::Id b, ir::Id loop) const;
  std::optional<std::int64_t> distance(ir::Id first, ir::Id second, ir::Id index) const;

  const ir::Module& m_;
  ir::Values loops_;  // for each instruction, the innermost loop or function around it
  std::map<ir::Id, Footprint> footprints_;
};

}  // namespace taichi_like::codegen
