// Which loops walk along memory, and which jump across it. All but the last read logical indices.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// A shorter axis does not fill a vector.
inline constexpr std::int64_t kLongAxis = 16;

// Whether a step along this axis passes over other elements, and too many to load with them.
bool is_far_axis(const ir::Buffer& buffer, std::uint32_t axis);

// Whether one axis of a loop is likely to be long, by its bounds or by the buffers that it indexes.
bool is_long_axis(const ir::Module& module, ir::Id loop, std::size_t axis);

// For each axis of a parallel loop, a weight of the accesses that jump when it steps.
std::vector<std::int64_t> jumps_by_axis(const ir::Module& module, ir::Id loop);

// Whether a For is one that LLVM vectorises well: it is long, each access stays put or walks along
// a row, and it carries only reductions.
bool is_row_walk(const ir::Module& module, ir::Id loop);

// Whether a task is short, and has few loops. LLVM's loop passes are quadratic in their number.
bool suits_loop_passes(const ir::Module& module, ir::Id task);

// Whether some short For in a task walks along memory, and every innermost loop takes even steps.
// Layouts must be lowered.
bool has_walking_loop(const ir::Module& module, ir::Id task);

}  // namespace taichi_like::codegen
