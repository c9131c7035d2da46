// Supports the adjoint of a kernel that overwrites what it reads, such as a Gauss-Seidel sweep, so
// that memory holds the loaded values neither before nor after it. `writer` reruns the kernel and
// logs those loads. `reader` takes the values from the log instead, and is what gets
// differentiated.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

struct LoadLog {
  // `is_logged` is indexed by buffer. The log is an array of unsigned integers, appended to the
  // module's buffers.
  LoadLog(const ir::Module& module, const std::vector<bool>& is_logged,
          const std::vector<bool>& has_gradient);

  // The writer stores in this entry how many entries it needed, capped at kMostEntries. It drops
  // the entries that do not fit in the log.
  static constexpr std::int64_t kLengthEntry = 0;
  static constexpr std::int64_t kMostEntries = (std::int64_t{1} << 30) - 1;

  ir::Type entry_type = ir::Type::U32;
  std::optional<std::int64_t> length;  // set if every launch needs the same number of entries
  ir::Module writer;
  ir::Module reader;
};

}  // namespace taichi_like::codegen
