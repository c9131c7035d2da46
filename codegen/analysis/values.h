// Small queries about values, loops and regions that several passes share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

using Axes = std::uint64_t;  // one bit for each axis of a loop

// Records which values have at least one use.
class Uses {
 public:
  explicit Uses(const ir::Module& module);
  bool used(ir::Id id) const { return used_[id]; }
  bool any_result_used(ir::Id id) const;

 private:
  const ir::Module& module_;
  std::vector<bool> used_;
};

// Whether the accesses are all atomics with one operator and unused results, and so commute.
bool only_accumulate(const ir::Module& module, ir::Ids accesses, const Uses& uses);

// An index as root + offset. The root is kNoId for a constant.
struct Shifted {
  ir::Id root;
  std::int64_t offset;
};

// Splits a small constant offset off an index. A large one stays in the root, because the program
// may rely on its overflow.
Shifted peel(const ir::Module& module, ir::Id index);

// Whether two accesses to one buffer are disjoint, because a component or an index differs by a
// constant. `is_fixed` says whether an index's root has the same value at both accesses.
bool are_apart(const ir::Module& module, ir::Id a, ir::Id b,
               const std::function<bool(ir::Id)>& is_fixed);

// The number of iterations along one axis of a For or Parallel, if its bounds are constants.
std::optional<std::int64_t> constant_extent(const ir::Module& module, ir::Id loop,
                                            std::size_t axis);

// The product of that over all axes. Empty if it is unknown or overflows.
std::optional<std::int64_t> constant_trips(const ir::Module& module, ir::Id loop);

// Whether two values are provably equal: the same pure operations on the same loads, with no write
// to the loaded buffers in between.
bool are_same_value(const ir::Module& module, ir::Id a, ir::Id b);

// Whether this is an integer division or remainder by a non-constant, which x86 cannot vectorise.
bool divides_by_unknown_integer(const ir::Module& module, ir::Id id);

// Whether the instructions inside `owner` include one with this opcode.
bool has_op(const ir::Module& module, ir::Id owner, ir::Op op);

// Whether a thread may end early inside `owner`. Any call counts, since its callee may fail.
bool may_fail(const ir::Module& module, ir::Id owner);

// Whether each buffer is stored to or updated inside `owner`.
std::vector<bool> written_buffers(const ir::Module& module, ir::Id owner);

// Whether this is an If on a Likely condition, whose else branch is rarely taken.
bool has_cold_side(const ir::Module& module, ir::Id id);

// The number of instructions inside `owner`, not counting cold branches.
ir::Id hot_length(const ir::Module& module, ir::Id owner);

// The trip count that is assumed for a loop whose bounds are unknown.
inline constexpr std::int64_t kUnknownTrips = 1000;
// The estimated cost of one execution of a region, in units of one addition.
double estimate_cost(const ir::Module& module, ir::Range region);

// Whether a region has no side effects or loads and costs at most `max_cost`, so that it can run
// unconditionally.
bool is_speculable(const ir::Module& module, ir::Range region, double max_cost);

// For each id, whether it is a Local that must live in memory: large, and indexed at run time.
std::vector<bool> locals_in_memory(const ir::Module& module);

}  // namespace taichi_like::codegen
