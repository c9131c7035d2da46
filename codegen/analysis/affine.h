// The indices of a parallel loop's accesses as linear forms, and the tests that enclose them.
// Integers are taken not to wrap, and a clamp or a wrap is taken for what it gives in the interior.
#pragma once

#include <vector>

#include "codegen/analysis/interior.h"
#include "codegen/analysis/linear.h"
#include "codegen/analysis/sharing.h"

namespace taichi_like::codegen {

class Affine {
 public:
  Affine(const ir::Module& module, ir::Id loop, const Sharing& sharing);

  Linear form_of(ir::Id value) const { return form_of(value, 0); }
  Wide scale(const Linear& form, std::uint32_t axis) const;
  // The form without its terms in the loop's indices.
  Linear offset_of(Linear form) const;
  // Whether a form is the same throughout the loop.
  bool is_fixed(const Linear& form) const;
  // Whether a form is fixed but for its terms in the loop's indices.
  bool is_affine(const Linear& form) const { return is_fixed(offset_of(form)); }

  // A comparison of integers, and what it gives wherever some instruction runs.
  struct Test {
    ir::Id comparison;
    bool truth;

    bool operator==(const Test&) const = default;
  };
  std::vector<Test> tests_around(ir::Id id) const;
  // Fixed lower or upper bounds of an affine form, wherever that instruction runs.
  std::vector<Linear> bounds(const Linear& form, ir::Id id, bool lower) const;

 private:
  Linear form_of(ir::Id value, int depth) const;
  void add_tests(ir::Id condition, bool truth, int depth, std::vector<Test>& tests) const;
  std::vector<Linear> bounds_of_axis(std::uint32_t axis, ir::Id id, bool lower) const;

  const ir::Module& m_;
  ir::Id loop_;
  const Sharing& sharing_;
  Interior interior_;
  ir::Values enclosing_ifs_;  // of the instructions inside the loop; kNoId for none
};

}  // namespace taichi_like::codegen
