// Small questions about values that several passes ask.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

using Axes = std::uint64_t;  // one bit for each axis of a loop

// Which values are an operand of something.
class Uses {
 public:
  explicit Uses(const ir::Module& module);
  bool used(ir::Id id) const { return used_[id]; }
  bool any_result_used(ir::Id id) const;

 private:
  const ir::Module& module_;
  std::vector<bool> used_;
};

// Whether the accesses are all atomics of one kind, with unused results, so that any order will do.
bool only_accumulate(const ir::Module& module, ir::Ids accesses, const Uses& uses);

// An index as root + offset. The root is kNoId for a constant.
struct Shifted {
  ir::Id root;
  std::int64_t offset;
};

// Splits off a small constant. Larger ones stay in the root, since they may rely on wrapping.
Shifted peel(const ir::Module& module, ir::Id index);

// Whether two accesses of one buffer differ by a constant. `is_fixed` tells whether an index has
// one value for both.
bool are_apart(const ir::Module& module, ir::Id a, ir::Id b,
               const std::function<bool(ir::Id)>& is_fixed);

// The number of iterations along one axis of a For or Parallel, if its bounds are constants.
std::optional<std::int64_t> constant_extent(const ir::Module& module, ir::Id loop,
                                            std::size_t axis);

// The same over all axes; nothing if that overflows.
std::optional<std::int64_t> constant_trips(const ir::Module& module, ir::Id loop);

// Whether two nearby values are computed alike, from loads with no write to their buffer between.
bool are_same_value(const ir::Module& module, ir::Id a, ir::Id b);

// Whether this is an integer division or remainder by a variable, which x86 has no vectors for.
bool divides_by_unknown_integer(const ir::Module& module, ir::Id id);

// Whether the instructions inside `owner` include one with this opcode.
bool has_op(const ir::Module& module, ir::Id owner, ir::Op op);

// Whether a thread may end early inside `owner`.
bool may_fail(const ir::Module& module, ir::Id owner);

// Whether each buffer is stored to or updated inside `owner`.
std::vector<bool> written_buffers(const ir::Module& module, ir::Id owner);

// Whether this is an If whose else-part is cold.
bool has_cold_side(const ir::Module& module, ir::Id id);

// The number of instructions in a region, less its cold parts.
ir::Id hot_length(const ir::Module& module, ir::Id owner);

// The work of one run through a region, in additions. A loop of unknown length counts as long.
inline constexpr std::int64_t kUnknownTrips = 1000;
double estimate_cost(const ir::Module& module, ir::Range region);

// Whether a region can run where it was not asked for, at no more than this cost.
bool is_speculable(const ir::Module& module, ir::Range region, double max_cost);

// Whether each Local must live in memory: it is large, and indexed at run time.
std::vector<bool> locals_in_memory(const ir::Module& module);

}  // namespace taichi_like::codegen
