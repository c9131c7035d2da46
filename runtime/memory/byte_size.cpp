#include "runtime/memory/byte_size.h"

#include <fmt/format.h>

namespace taichi_like::runtime {

std::string format_bytes(std::size_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes) / kKiB;
  const char* prefix = "KMGTPE";
  for (; value >= kKiB; ++prefix) value /= kKiB;
  return fmt::format("{:.1f} {}iB", value, *prefix);
}

}  // namespace taichi_like::runtime
