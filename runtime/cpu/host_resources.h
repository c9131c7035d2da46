// How much of the machine this process may use.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace taichi_like::runtime {

// The tightest limits of the process's control group and its ancestors.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<std::size_t> memory_bytes;
  std::optional<std::size_t> free_bytes;  // below a limit, if cached files were dropped
};

// Reads cgroup v1 or v2 limits. `root` is put before /proc and /sys.
CgroupLimits read_cgroup_limits(const std::string& root = "");

// The CPUs that the process may run on, cut to the cgroup's quota. At least 1.
int usable_cpus();

// RAM and swap, cut to the cgroup's limit.
std::size_t total_host_bytes();

// What could be allocated now without the kernel killing a process.
std::size_t free_host_bytes(const std::string& root = "");

// What `ulimit -v` leaves to be mapped.
std::size_t free_address_bytes();

// How much of a mapping is in RAM. `start` is that of a page.
std::size_t resident_bytes(void* start, std::size_t bytes);

// The processor's marketing name.
std::string cpu_name();

}  // namespace taichi_like::runtime
