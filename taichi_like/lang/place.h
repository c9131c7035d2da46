// What a kernel can assign to: variables, elements of fields and arrays, and parts of either.
#pragma once

#include <span>
#include <vector>

#include "taichi_like/lang/arithmetic.h"

namespace taichi_like::detail {

// A run-time index of a vector or a matrix. Out of range, it stands for entry 0, but a read gives
// zero, and a write is a fault.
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
  bool clamps = false;  // a run-time subscript stays inside the element
  std::vector<EntryTest> tests;
};

// A variable that starts at zero. With `block`, it outlives that open block. An untyped one may get
// a wider type: see variable_types.h.
Place zeroed_variable(KernelBuilder& kernel, ir::Type type, Shape shape, ir::Id block = ir::kNoId,
                      bool is_untyped = false);
// A variable with the type, shape and contents of `initial`.
Place variable(KernelBuilder& kernel, const Value& initial);
// An element of a field or an array. The entries of all `indices` together give one for each axis.
Place element(KernelBuilder& kernel, const Grid& grid, std::span<const Value> indices);

// For an element whose indices the user wrote out, as in x[-1]. It refuses a negative constant on
// an axis with no offset, unless a constant test rules the code out.
void refuse_negative_indices(KernelBuilder& kernel, const Place& place);

// Where the first entry of a place in `field` lies in the device's memory, as a u64.
Value address_of(KernelBuilder& kernel, const Place& place, const Field& field);

Value load(KernelBuilder& kernel, const Place& place);
// Converts the value to the place's type. A scalar fills a vector or a matrix.
void store(KernelBuilder& kernel, const Place& place, const Value& value);
// Combines each entry atomically and gives the old ones. `op` is one of + - * & | ^ min max.
Value atomic(KernelBuilder& kernel, Binary op, const Place& place, const Value& value);

}  // namespace taichi_like::detail
