// Places, the lvalues of a kernel: variables, elements of fields and arrays, and parts of either.
#pragma once

#include <span>
#include <vector>

#include "taichi_like/lang/arithmetic.h"

namespace taichi_like::detail {

// The range check of a run-time index into a vector or a matrix. If it fails, the index is replaced
// by 0, a read gives zero, and a write is a fault.
struct EntryTest {
  ir::Id inside;
  ir::Id index;
  Shape shape;
};
ir::Id all_inside(ir::Builder& ir, std::span<const EntryTest> tests);

// Entry k lies at component `shift + offsets[k]` of a local or of one element.
struct Place {
  ir::Type type = ir::Type::Void;
  Shape shape;
  ir::Id local = ir::kNoId;  // kNoId for an element
  ir::BufferId buffer = 0;
  ir::Values indices;
  ir::Id shift = ir::kNoId;  // an i32, or kNoId for none
  std::vector<std::uint32_t> offsets;
  bool clamps = false;  // clamp run-time subscripts to the element, instead of testing them
  std::vector<EntryTest> tests;
};

// Declares a variable that starts at zero. Given an open `block`, declares it outside that block.
// An untyped variable may get a wider type: see variable_types.h.
Place zeroed_variable(KernelBuilder& kernel, ir::Type type, Shape shape, ir::Id block = ir::kNoId,
                      bool is_untyped = false);
// A variable with the type, shape and contents of `initial`.
Place variable(KernelBuilder& kernel, const Value& initial);
// An element of a field or an array. The entries of all `indices` together give one for each axis.
Place element(KernelBuilder& kernel, const Grid& grid, std::span<const Value> indices);

// Refuses a negative constant index that the user wrote, as in x[-1], unless the axis has an offset
// or a constant condition makes the code unreachable.
void refuse_negative_indices(KernelBuilder& kernel, const Place& place);

// Where the first entry of a place in `field` lies in the device's memory, as a u64.
Value address_of(KernelBuilder& kernel, const Place& place, const Field& field);

Value load(KernelBuilder& kernel, const Place& place);
// Converts the value to the place's type. A scalar fills a vector or a matrix.
void store(KernelBuilder& kernel, const Place& place, const Value& value);
// Atomically combines each entry with `value`, and returns the old ones. `op` is one of + - * & | ^
// min max.
Value atomic(KernelBuilder& kernel, Binary op, const Place& place, const Value& value);

// Atomically stores each entry of `desired` where the place has the bits of `expected`. Both of
// these return the old entries.
Value compare_and_swap(KernelBuilder& kernel, const Place& place, const Value& expected,
                       const Value& desired);
Value exchange(KernelBuilder& kernel, const Place& place, const Value& value);

}  // namespace taichi_like::detail
