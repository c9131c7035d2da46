// Builds run-time branches and loops. A `for` that no other run-time construct encloses is
// parallel.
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
// The value of a condition, if it follows from constants. Always empty inside a branch or a loop.
std::optional<bool> known_truth(KernelBuilder& kernel, const Value& condition);

// A callback that builds an operand, inside a branch that runs only if the operand is needed.
using Deferred = std::function<Value()>;

// `if_true if condition else if_false`: evaluates one side, and promotes it to the type of both.
Value conditional(KernelBuilder& kernel, const Value& condition, const Deferred& if_true,
                  const Deferred& if_false);
// Python's `and` and `or`. On scalars they short-circuit, and return one of the operands.
Value logical_and(KernelBuilder& kernel, const Value& left, const Deferred& right);
Value logical_or(KernelBuilder& kernel, const Value& left, const Deferred& right);

struct LoopOptions {
  bool serial = false;
  std::uint32_t block_size = 0;   // threads in a GPU block; 0 lets the compiler choose
  std::uint32_t cpu_threads = 0;  // the most CPU threads to use; 0 allows all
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
// Build the loop's condition between begin_while() and begin_while_body().
Loop begin_while(KernelBuilder& kernel);
void begin_while_body(KernelBuilder& kernel, const Value& condition);
// Closes any of these loops.
void end_loop(KernelBuilder& kernel);

void break_loop(KernelBuilder& kernel, const Loop& loop);
void continue_loop(KernelBuilder& kernel, const Loop& loop);

}  // namespace taichi_like::detail
