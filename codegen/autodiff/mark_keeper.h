// A base class for passes whose output can be differentiated again. It preserves the marks of
// marks.h, which a final derivative would simply drop.
#pragma once

#include <map>
#include <vector>

#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen {

// A value that depends on a hold() is copied in two forms. map() returns the one that keeps the
// hold, for use by the marks that remain. The "released" one has no hold, and is used in the
// coefficients of a derivative, so that a higher derivative can see through them.
class MarkKeeper : public ir::Rewriter {
 protected:
  using Rewriter::Rewriter;

  // Copies a pure instruction, in both forms.
  void copy_with_marks(ir::Id id, bool is_active);
  // `seed` times the partial derivative of a pure instruction with respect to operand k.
  ir::Id times_derivative(ir::Id id, std::size_t k, ir::Id seed);

 private:
  ir::Id released(ir::Id id);
  ir::Values released(ir::Ids ids);
  void copy_with(ir::Id id, ir::Ids operands);
  bool is_stuck(ir::Id id);

  std::map<ir::Id, ir::Id> released_;  // the released form of each value that map() returns
  std::vector<bool> is_stuck_;
};

}  // namespace taichi_like::codegen
