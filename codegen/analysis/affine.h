// Expresses the indices of a parallel loop's accesses as linear forms in its induction variables,
// and finds the comparisons that guard each access. It assumes that integers do not overflow, and
// replaces a clamp or a modulo by its value away from the boundary (see interior.h).
#pragma once

#include <vector>

#include "codegen/analysis/interior.h"
#include "codegen/analysis/linear.h"
#include "codegen/analysis/sharing.h"

namespace taichi_like::codegen {

class Affine {
 public:
  Affine(const ir::Module& module, ir::Id loop, const Sharing& sharing);

  // An integer as a linear form. What cannot be decomposed is a term of its own.
  Linear form_of(ir::Id value) const { return form_of(value, 0); }
  // The coefficient of one axis' induction variable.
  Wide scale(const Linear& form, std::uint32_t axis) const;
  // The form without its terms in the induction variables.
  Linear offset_of(Linear form) const;
  // Whether a form has the same value in every iteration.
  bool is_fixed(const Linear& form) const;
  // Whether a form is a linear function of the induction variables, plus a loop-invariant part.
  bool is_affine(const Linear& form) const { return is_fixed(offset_of(form)); }

  // An integer comparison, and the outcome that it must have for some instruction to run.
  struct Test {
    ir::Id comparison;
    bool truth;

    bool operator==(const Test&) const = default;
  };
  // The comparisons that the enclosing ifs guarantee at an instruction.
  std::vector<Test> tests_around(ir::Id id) const;
  // Loop-invariant lower (or upper) bounds that an affine form obeys at that instruction.
  std::vector<Linear> bounds(const Linear& form, ir::Id id, bool lower) const;

 private:
  Linear form_of(ir::Id value, int depth) const;
  void add_tests(ir::Id condition, bool truth, int depth, std::vector<Test>& tests) const;
  std::vector<Linear> bounds_of_axis(std::uint32_t axis, ir::Id id, bool lower) const;

  const ir::Module& m_;
  ir::Id loop_;
  const Sharing& sharing_;
  Interior interior_;
  ir::Values enclosing_ifs_;  // the innermost If around each instruction, or kNoId
};

}  // namespace taichi_like::codegen
