// Decides whether a pre-pass can activate the cells that a parallel loop writes. It can if a
// write's indices and enclosing conditions depend on nothing that the loop itself changes.
#pragma once

#include <functional>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen::sparse {

class ActivationPrepass {
 public:
  // `is_early` says whether a Load gives what it would have given before the loop.
  ActivationPrepass(const ir::Module& module, ir::Id loop,
                    const std::function<bool(ir::Id)>& is_early);

  // Whether the pre-pass can compute where, and whether, this access happens.
  bool covers(ir::Id access) const;

 private:
  bool is_late(ir::Id id) const { return m_.contains(loop_, id) && late_[id - loop_]; }
  bool any_late(ir::Ids ids) const;
  bool infer(ir::Id id) const;
  bool infer_result(ir::Id id) const;

  const ir::Module& m_;
  ir::Id loop_;
  std::vector<bool> late_;  // a value, or a region's condition, that the pre-pass cannot compute
  ir::Values parents_;
};

}  // namespace taichi_like::codegen::sparse
