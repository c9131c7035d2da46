// Divergence analysis for the SIMD lanes of a loop, which run along its last axis. Each
// value is uniform (the same in all lanes), has a constant stride between lanes, or is varying.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

class Variance {
 public:
  // Neighbouring lanes are `spacing` iterations apart. With `loop` kNoId, everything is uniform.
  Variance(const ir::Module& module, ir::Id loop, std::int64_t spacing = 1);

  // The constant difference between neighbouring live lanes, if there is one.
  std::optional<std::int64_t> stride(ir::Id id) const;
  bool is_uniform(ir::Id id) const { return stride(id) == 0; }
  bool all_uniform(ir::Ids ids) const;
  // Whether lanes can take different branches of an If, or leave a loop in different iterations.
  bool diverges(ir::Id region) const;

 private:
  using Stride = std::optional<std::int64_t>;

  bool sweep();
  Stride infer(ir::Id id) const;
  Stride infer_arithmetic(ir::Id id) const;
  Stride infer_argument(ir::Id id) const;
  Stride infer_result(ir::Id id) const;

  const ir::Module& m_;
  ir::Id loop_;
  std::int64_t spacing_;
  std::vector<Stride> strides_;  // of the instructions inside the loop
};

}  // namespace taichi_like::codegen
