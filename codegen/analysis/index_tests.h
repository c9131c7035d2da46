// The code that tests indices against a buffer's shape, and the message for those that fail.
#pragma once

#include <cstdint>

#include "codegen/ir/builder.h"

namespace taichi_like::codegen {

// The lowest index of an axis.
std::int64_t origin_of(const ir::Buffer& buffer, std::uint32_t axis);

// Which ends of an axis an index may lie beyond.
enum class Ends : std::uint8_t { kNeither, kLow, kHigh, kBoth };

// Whether the indices from `index` to `index + reach` all lie on the axis. Only kBoth has a reach.
ir::Id is_on_axis(ir::Builder& out, ir::BufferId buffer, std::uint32_t axis, ir::Id index,
                  Ends ends = Ends::kBoth, std::int64_t reach = 0);
ir::Id is_inside(ir::Builder& out, ir::BufferId buffer, ir::Ids indices);

// Fails the launch here.
void report_out_of_range(ir::Builder& out, ir::BufferId buffer, ir::Ids indices);
// Reports a fault unless `inside` holds, or the buffer is forgiving. The caller skips the write.
void check_write(ir::Builder& out, ir::BufferId buffer, ir::Ids indices, ir::Id inside);

}  // namespace taichi_like::codegen
