// Remembers recent launches, because a GPU fault surfaces in a later call and must name the
// suspects.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

namespace taichi_like::runtime {

// Thread-safe, and allocates nothing until it is asked for names.
class LaunchHistory {
 public:
  // Notes a launch that the driver accepted.
  void record(std::string_view kernel_name);
  // The number of launches so far.
  std::uint64_t count() const;
  // Notes that the first `count` launches finished without a fault.
  void mark_finished(std::uint64_t count);
  // The distinct kernels not known to have finished, as "'a', 'b'"; empty if there are none.
  std::string in_flight() const;

 private:
  static constexpr std::uint64_t kRemembered = 64;
  using Name = std::array<char, 64>;

  mutable std::mutex mutex_;
  std::array<Name, kRemembered> names_{};
  std::uint64_t launched_ = 0;
  std::uint64_t finished_ = 0;
};

}  // namespace taichi_like::runtime
