// Collects the memory accesses of a parallel loop, and proves that different iterations access
// different elements. It needs logical indices, so it runs before layouts are lowered.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

class Footprint {
 public:
  Footprint(const ir::Module& module, ir::Id loop);

  // The loop's accesses to each buffer, in order.
  const std::map<ir::BufferId, ir::Values>& accesses() const { return accesses_; }
  // Those of `accesses` that are not loads.
  ir::Values writes(ir::Ids accesses) const;

  // Whether a value is loop-invariant, and can be computed before the loop without loads.
  bool is_invariant(ir::Id id) const { return trend(id).kind == Kind::Invariant; }
  // Whether a value stays the same during one iteration, even across its inner loops and stores.
  bool is_fixed_per_iteration(ir::Id id) const { return trend(id).kind != Kind::Changing; }

  // Whether each element that these accesses to one buffer reach belongs to a single iteration.
  bool is_owned(ir::Ids accesses) const;
  // The same, considering only iterations that differ on this axis.
  bool is_owned_along(ir::Ids accesses, std::uint32_t axis) const;
  // Whether constant offsets prove that two accesses to one buffer never reach the same scalar.
  bool are_disjoint(ir::Id a, ir::Id b) const;
  // Partitions accesses to one buffer into mutually disjoint groups, to cut the pairs to test.
  std::vector<ir::Values> disjoint_groups(ir::Ids accesses) const;

 private:
  enum class Kind : std::uint8_t { Invariant, Linear, FixedPerIteration, Changing };
  // How a value varies. Linear means scale * one axis' induction variable + an invariant.
  struct Trend {
    Kind kind = Kind::Invariant;
    std::uint32_t axis = 0;
    std::int64_t scale = 0;
  };

  Trend trend(ir::Id id) const;
  Trend infer(ir::Id id) const;
  Trend infer_linear(ir::Id id) const;
  Kind worst_of(ir::Ids ids) const;
  bool determines_index(ir::Id value, std::uint32_t loop_axis) const;
  bool separates(ir::Ids accesses, std::size_t buffer_axis, std::uint32_t loop_axis) const;

  const ir::Module& m_;
  ir::Id loop_;
  std::map<ir::BufferId, ir::Values> accesses_;
  std::vector<bool> written_;
  std::vector<Trend> trends_;  // of the instructions inside the loop
};

// Whether an access is in range in every iteration of a parallel loop, regardless of its guards.
bool is_always_valid(const ir::Module& module, ir::Id loop, const ir::Access& access);

// Whether this is a load at constant indices that are in range, as from a table of directions.
bool loads_a_fixed_place(const ir::Module& module, ir::Id loop, ir::Id id);

}  // namespace taichi_like::codegen
