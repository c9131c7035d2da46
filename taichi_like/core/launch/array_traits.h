// Classifies the arrays of a launch, to choose the variant of a kernel that may run on them.
#pragma once

#include <span>

#include "codegen/passes/passes.h"
#include "runtime/memory/allocation.h"
#include "taichi_like/core/kernel.h"

namespace taichi_like::detail {

// An array parameter of a kernel.
struct ArrayParameter {
  const ir::Buffer* buffer;
  bool written;
};

// The bytes from an array's lowest scalar to just past its highest; empty if it has none.
struct ByteRange {
  runtime::Address begin = 0;
  runtime::Address end = 0;

  bool intersects(ByteRange other) const { return begin < other.end && other.begin < end; }
};

ByteRange range_of(const ir::Buffer& buffer, const ArrayView& view);

// The distance in scalars from an element's first component to its k-th.
std::int64_t component_offset(const ir::Buffer& buffer, const ArrayView& view, std::uint32_t k);

// Fills `traits`. Traits that would not affect the code keep their defaults, to limit the number of
// variants. Only arrays whose byte ranges overlap are compared with each other.
void classify_arrays(std::span<const ArrayParameter> parameters, std::span<const ArrayView> views,
                     const codegen::Target& target, const codegen::Threading& threading,
                     std::span<codegen::ArrayTraits> traits);

}  // namespace taichi_like::detail
