// The base of passes whose derivatives can be differentiated in turn.
#pragma once

#include <map>
#include <vector>

#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen {

// A value that depends on a held one has two forms. map() gives the one for the marks that stay.
// A coefficient of a derivative takes the other, in which nothing is held.
class MarkKeeper : public ir::Rewriter {
 protected:
  using Rewriter::Rewriter;

  // Copies a pure instruction, in both forms.
  void copy_with_marks(ir::Id id, bool is_active);
  // `seed` times the derivative of a pure instruction by operand k.
  ir::Id times_derivative(ir::Id id, std::size_t k, ir::Id seed);

 private:
  ir::Id released(ir::Id id);
  ir::Values released(ir::Ids ids);
  void copy_with(ir::Id id, ir::Ids operands);
  bool is_stuck(ir::Id id);

  std::map<ir::Id, ir::Id> released_;  // by the output's value that map() gives
  std::vector<bool> is_stuck_;
};

}  // namespace taichi_like::codegen
