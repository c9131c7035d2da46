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
  // The room below the limit, counting the page cache as free.
  std::optional<std::size_t> free_bytes;
};

// Reads cgroup v1 or v2 limits. `root` is a prefix for /proc and /sys, which tests set.
CgroupLimits read_cgroup_limits(const std::string& root = "");

// The number of CPUs that the process may run on, limited by the cgroup's quota. At least 1.
int usable_cpus();

// RAM plus swap, or the cgroup's limit if that is less.
std::size_t total_host_bytes();

// What could be allocated now without the kernel killing a process.
std::size_t free_host_bytes(const std::string& root = "");

// The address space that is left under `ulimit -v`.
std::size_t free_address_bytes();

// How much of a mapping is in RAM. `start` must be page-aligned.
std::size_t resident_bytes(void* start, std::size_t bytes);

// The size of the largest cache that a core has to itself.
std::size_t core_cache_bytes();

// The processor's marketing name.
std::string cpu_name();

}  // namespace taichi_like::runtime
