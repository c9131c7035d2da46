// For a kernel that overwrites what it has read, in an order that no one state of memory gives
// back. One version runs the kernel again and writes each such load's value to a log. The adjoint
// is that of a second version, which takes the values from there.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

struct LoadLog {
  // The log is an array of unsigned integers, after the module's own buffers.
  LoadLog(const ir::Module& module, const std::vector<bool>& is_logged);

  // The writer stores the number of entries that it needed here, or kMostEntries if they are more.
  // It drops those that do not fit.
  static constexpr std::int64_t kLengthEntry = 0;
  static constexpr std::int64_t kMostEntries = (std::int64_t{1} << 30) - 1;

  ir::Type entry_type = ir::Type::U32;
  std::optional<std::int64_t> length;  // where it is the same for every launch
  ir::Module writer;
  ir::Module reader;
};

}  // namespace taichi_like::codegen
