// Run-time branches and loops. A `for` that no other run-time construct encloses is parallel.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// Any scalar is a condition: it holds when it is not zero.
void begin_if(KernelBuilder& kernel, const Value& condition);
void begin_else(KernelBuilder& kernel);
void end_if(KernelBuilder& kernel);
// Whether a condition holds, if constants decide it outside all run-time branches and loops.
std::optional<bool> known_truth(KernelBuilder& kernel, const Value& condition);

// Builds a value in a region that runs only if it is needed.
using Deferred = std::function<Value()>;

// Computes one side only, and gives it in the promoted type of both.
Value conditional(KernelBuilder& kernel, const Value& condition, const Deferred& if_true,
                  const Deferred& if_false);
// `and` and `or`: on scalars they skip the right side if they can, and give an operand.
Value logical_and(KernelBuilder& kernel, const Value& left, const Deferred& right);
Value logical_or(KernelBuilder& kernel, const Value& left, const Deferred& right);

struct LoopOptions {
  bool serial = false;
  std::uint32_t block_size = 0;   // threads in a GPU block; 0 lets the compiler choose
  std::uint32_t cpu_threads = 0;  // the most that share the loop; 0 allows all
};

struct Loop {
  ir::Id id = ir::kNoId;
  bool is_parallel = false;
  Value index;  // a scalar for a range, else a vector; i32, or i64 if a bound is
};

// Python's range. A step of zero at run time gives no iterations.
Loop begin_range(KernelBuilder& kernel, const Value& begin, const Value& end, const Value& step,
                 LoopOptions options);
// `bounds` has a begin and an end for each axis, and the last axis is the fastest.
Loop begin_ndrange(KernelBuilder& kernel, std::span<const Value> bounds, LoopOptions options);
// Visits each element of a field or an array, in the order of their addresses.
Loop begin_elements(KernelBuilder& kernel, const Grid& grid, LoopOptions options);
// The condition is built between the two calls.
Loop begin_while(KernelBuilder& kernel);
void begin_while_body(KernelBuilder& kernel, const Value& condition);
// Closes any of these loops.
void end_loop(KernelBuilder& kernel);

void break_loop(KernelBuilder& kernel, const Loop& loop);
void continue_loop(KernelBuilder& kernel, const Loop& loop);

}  // namespace taichi_like::detail
