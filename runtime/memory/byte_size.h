// Units of memory, and sizes as people read them.
#pragma once

#include <cstddef>
#include <string>

namespace taichi_like::runtime {

inline constexpr std::size_t kKiB = std::size_t{1} << 10;
inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kGiB = std::size_t{1} << 30;

// The first multiple of `step` that is not below `value`.
constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

// "512 B", "1.5 GiB".
std::string format_bytes(std::size_t bytes);

}  // namespace taichi_like::runtime
