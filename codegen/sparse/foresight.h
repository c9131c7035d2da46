// Which writes of a parallel loop have an address, and a condition, that can be worked out before
// the loop has changed anything.
#pragma once

#include <functional>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen::sparse {

class Foresight {
 public:
  // `is_early` says whether a Load gives what it would have given before the loop.
  Foresight(const ir::Module& module, ir::Id loop, const std::function<bool(ir::Id)>& is_early);

  bool foresees(ir::Id access) const;

 private:
  bool is_late(ir::Id id) const { return m_.contains(loop_, id) && late_[id - loop_]; }
  bool any_late(ir::Ids ids) const;
  bool infer(ir::Id id) const;
  bool infer_result(ir::Id id) const;

  const ir::Module& m_;
  ir::Id loop_;
  std::vector<bool> late_;  // of a value, or of a region's condition
  ir::Values parents_;
};

}  // namespace taichi_like::codegen::sparse
