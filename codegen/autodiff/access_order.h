// In which order two accesses of a kernel can reach one element.
#pragma once

#include <map>

#include "codegen/analysis/footprint.h"

namespace taichi_like::codegen {

class AccessOrder {
 public:
  explicit AccessOrder(const ir::Module& module);

  // For two accesses to one buffer. It errs towards true. A parallel loop counts as running in
  // order, as it does where its iterations depend on each other one way.
  bool may_follow(ir::Id first, ir::Id second);
  // The outermost loop around an instruction, or kNoId.
  ir::Id outermost_loop(ir::Id id) const;

 private:
  ir::Values common_loops(ir::Id a, ir::Id b) const;
  bool are_apart(ir::Id a, ir::Id b, ir::Id loop) const;
  std::optional<std::int64_t> distance(ir::Id first, ir::Id second, ir::Id index) const;

  const ir::Module& m_;
  ir::Values loops_;  // of each instruction, the innermost loop or function around it
  std::map<ir::Id, Footprint> footprints_;
};

}  // namespace taichi_like::codegen
