#include "runtime/cpu/host_resources.h"

#include <cpuid.h>
#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <limits>

#include "runtime/memory/byte_size.h"

namespace taichi_like::runtime {
namespace {

// The leading numbers of a file. "max", -1 and a missing file all mean no limit, and read as 0.
std::array<long long, 2> read_numbers(const std::string& path) {
  std::array<long long, 2> numbers{};
  std::ifstream(path) >> numbers[0] >> numbers[1];
  numbers[0] = std::max(numbers[0], 0LL);
  return numbers;
}

template <typename T>
void tighten(std::optional<T>& limit, T value) {
  if (value > 0) limit = std::min(limit.value_or(value), value);
}

void tighten_cpus(CgroupLimits& limits, long long quota, long long period) {
  if (period > 0) tighten(limits.cpus, static_cast<double>(quota) / static_cast<double>(period));
}

void read_group(const std::string& folder, CgroupLimits& limits) {
  const auto [quota, period] = read_numbers(folder + "/cpu.max");
  tighten_cpus(limits, quota, period);
  tighten_cpus(limits, read_numbers(folder + "/cpu.cfs_quota_us")[0],
               read_numbers(folder + "/cpu.cfs_period_us")[0]);
  for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
    tighten(limits.memory_bytes, static_cast<std::size_t>(read_numbers(folder + file)[0]));
  }
}

}  // namespace

CgroupLimits read_cgroup_limits(const std::string& root) {
  CgroupLimits limits;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    const std::string list = "," + controllers + ",";
    if (!controllers.empty() && list.find(",cpu,") == std::string::npos &&
        list.find(",memory,") == std::string::npos) {
      continue;
    }
    std::string mount = root + "/sys/fs/cgroup/";
    mount += controllers;
    // Walking up to the mount also finds a container's limits, whose own path is not visible.
    for (std::size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      read_group(mount + path, limits);
    }
  }
  return limits;
}

int usable_cpus() {
  std::array<cpu_set_t, 8> mask{};  // room for 8192 CPUs
  int cpus = sched_getaffinity(0, sizeof mask, mask.data()) == 0
                 ? CPU_COUNT_S(sizeof mask, mask.data())
                 : get_nprocs();
  if (const auto quota = read_cgroup_limits().cpus; quota && *quota < cpus) {
    cpus = static_cast<int>(std::ceil(*quota));
  }
  return std::max(cpus, 1);
}

std::size_t total_host_bytes() {
  struct sysinfo system{};
  sysinfo(&system);
  const std::size_t total = (system.totalram + system.totalswap) * system.mem_unit;
  return std::min(total, read_cgroup_limits().memory_bytes.value_or(total));
}

std::size_t free_host_bytes() {
  std::ifstream table("/proc/meminfo");
  std::size_t available = 0;
  std::string key;
  for (std::size_t kibibytes = 0; table >> key >> kibibytes;) {
    if (key == "MemAvailable:" || key == "SwapFree:") available += kibibytes * kKiB;
    table.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return available > 0 ? available : total_host_bytes();
}

std::string cpu_name() {
  std::array<unsigned, 13> words{};  // three leaves of text, and a terminator
  for (unsigned leaf = 0; leaf < 3; ++leaf) {
    unsigned* out = &words[4 * leaf];
    __get_cpuid(0x80000002 + leaf, out, out + 1, out + 2, out + 3);
  }
  const std::string name = reinterpret_cast<const char*>(words.data());
  const std::size_t first = name.find_first_not_of(' ');
  if (first == std::string::npos) return "x86-64";
  return name.substr(first, name.find_last_not_of(' ') + 1 - first);
}

}  // namespace taichi_like::runtime
