#include "runtime/cpu/host_resources.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <initializer_list>
#include <limits>
#include <string_view>

#include "runtime/cpu/affinity.h"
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

// The sum of some rows of a file whose lines are a key and a number.
std::size_t sum_rows(const std::string& path, std::initializer_list<std::string_view> keys) {
  std::ifstream table(path);
  std::size_t sum = 0;
  std::string key;
  for (std::size_t number = 0; table >> key >> number;) {
    if (std::ranges::count(keys, key) != 0) sum += number;
    table.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return sum;
}

template <typename T>
void tighten(std::optional<T>& limit, T value) {
  if (value > 0) limit = std::min(limit.value_or(value), value);
}

void tighten_cpus(CgroupLimits& limits, long long quota, long long period) {
  if (period > 0) tighten(limits.cpus, static_cast<double>(quota) / static_cast<double>(period));
}

void tighten_memory(CgroupLimits& limits, const std::string& folder, const char* limit_file,
                    const char* usage_file, std::initializer_list<std::string_view> droppable) {
  const auto limit = static_cast<std::size_t>(read_numbers(folder + limit_file)[0]);
  if (limit == 0) return;
  tighten(limits.memory_bytes, limit);
  auto used = static_cast<std::size_t>(read_numbers(folder + usage_file)[0]);
  used -= std::min(used, sum_rows(folder + "/memory.stat", droppable));
  limits.free_bytes = std::min(limits.free_bytes.value_or(limit), limit - std::min(limit, used));
}

void read_group(const std::string& folder, CgroupLimits& limits) {
  const auto [quota, period] = read_numbers(folder + "/cpu.max");
  tighten_cpus(limits, quota, period);
  tighten_cpus(limits, read_numbers(folder + "/cpu.cfs_quota_us")[0],
               read_numbers(folder + "/cpu.cfs_period_us")[0]);
  tighten_memory(limits, folder, "/memory.max", "/memory.current",
                 {"active_file", "inactive_file", "slab_reclaimable"});
  tighten_memory(limits, folder, "/memory.limit_in_bytes", "/memory.usage_in_bytes",
                 {"total_active_file", "total_inactive_file"});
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
  int cpus = process_cpus().count();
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

std::size_t free_host_bytes(const std::string& root) {
  std::size_t available = sum_rows(root + "/proc/meminfo", {"MemAvailable:", "SwapFree:"}) * kKiB;
  if (available == 0) available = total_host_bytes();
  return std::min(available, read_cgroup_limits(root).free_bytes.value_or(available));
}

std::size_t free_address_bytes() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
    return std::numeric_limits<std::size_t>::max();
  const auto mapped = static_cast<std::size_t>(read_numbers("/proc/self/statm")[0] * getpagesize());
  return limit.rlim_cur - std::min<std::size_t>(limit.rlim_cur, mapped);
}

std::size_t resident_bytes(void* start, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(getpagesize());
  std::array<unsigned char, 8192> flags{};
  std::size_t pages = 0;
  for (std::size_t done = 0; done < bytes; done += flags.size() * page) {
    const std::size_t part = std::min(bytes - done, flags.size() * page);
    if (mincore(static_cast<std::byte*>(start) + done, part, flags.data()) != 0) break;
    pages += std::count_if(flags.begin(), flags.begin() + (round_up(part, page) / page),
                           [](unsigned char flag) { return (flag & 1) != 0; });
  }
  return std::min(pages * page, bytes);
}

std::size_t core_cache_bytes() {
  constexpr long kLeast = 512 << 10;  // the system may not know
  return std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), kLeast);
}

std::string cpu_name() {
#ifdef __x86_64__
  std::array<unsigned, 13> words{};  // three leaves of text, and a terminator
  for (unsigned leaf = 0; leaf < 3; ++leaf) {
    unsigned* out = &words[4 * leaf];
    __get_cpuid(0x80000002 + leaf, out, out + 1, out + 2, out + 3);
  }
  const std::string name = reinterpret_cast<const char*>(words.data());
  const std::size_t first = name.find_first_not_of(' ');
  if (first == std::string::npos) return "x86-64";
  return name.substr(first, name.find_last_not_of(' ') + 1 - first);
#else
  return "AArch64";  // which has no name to ask for
#endif
}

}  // namespace taichi_like::runtime
