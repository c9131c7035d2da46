// The time that kernels take, in a context whose settings have kernel_profiler on. Each function
// throws SettingError if they do not.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "taichi_like/api/context.h"

namespace taichi_like::profiler {

// One serial part or parallel loop. Times are in seconds.
struct Task {
  std::string kernel;  // the "file:line" at which it was made
  std::string part;
  std::int64_t runs = 0;
  double total = 0;
  double shortest = 0;
  double longest = 0;
};

// Every task that has run, the one with the greatest total first.
TAICHI_LIKE_API std::vector<Task> tasks(const Context& context);
// The same as a table.
TAICHI_LIKE_API std::string report(const Context& context);
// Writes the last 100,000 runs as a JSON timeline, which Perfetto opens.
TAICHI_LIKE_API void write_trace(const Context& context, const std::filesystem::path& path);
TAICHI_LIKE_API void clear(const Context& context);

}  // namespace taichi_like::profiler
