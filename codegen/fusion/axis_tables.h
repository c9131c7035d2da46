// Evaluates a loop's indices and conditions for every value of one of its axes. That is exact for
// any clamp, wrap or boundary test, and cheap, since an axis is short beside its grid.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen::fusion {

class AxisTables {
 public:
  using Flags = std::vector<bool>;

  // The module is an outline's.
  explicit AxisTables(const ir::Module& module);

  // Whether a value depends on nothing but constants and the indices of its loop.
  bool is_known(ir::Id value) const { return known_[value]; }
  Axes axes_of(ir::Id value) const { return axes_[value]; }
  // The If or the loop directly around an instruction, or kNoId.
  ir::Id parent(ir::Id id) const { return parents_[id]; }
  // The operands of a pure value, or the condition and the two sides of an If's result.
  ir::Values inputs(ir::Id value) const;

  // A known value for each iteration along the axis, which is the only one that it may depend on.
  const std::vector<ir::Constant>& values(ir::Id value, ir::Id loop, std::uint32_t axis);
  // For each iteration along the axis, whether the enclosing ifs may let an instruction run.
  Flags may_run(ir::Id id, ir::Id loop, std::uint32_t axis);

 private:
  const Flags& may_be(ir::Id condition, bool truth, ir::Id loop, std::uint32_t axis);
  Flags infer(ir::Id condition, bool truth, ir::Id loop, std::uint32_t axis);

  const ir::Module& m_;
  std::vector<bool> known_;
  std::vector<Axes> axes_;
  ir::Values parents_;
  std::map<std::tuple<ir::Id, ir::Id, std::uint32_t>, std::vector<ir::Constant>> values_;
  std::map<std::tuple<ir::Id, bool, ir::Id, std::uint32_t>, Flags> flags_;
};

}  // namespace taichi_like::codegen::fusion
