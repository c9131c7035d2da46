// What is particular to the CPU device: its share of the machine, and the layout of its memory.
#include <gmock/gmock.h>
#include <sched.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "runtime/cpu/cpu_device.h"
#include "runtime/cpu/host_memory.h"
#include "runtime/cpu/host_resources.h"
#include "runtime/launch_abi.h"
#include "runtime/memory/byte_size.h"
#include "tests/support/forked_child.h"

namespace taichi_like::runtime {
namespace {

using Files = std::map<std::string, std::string>;

template <class Read>
auto read_with(const Files& files, Read read) {
  const std::string root = testing::TempDir() + "cgroup_" + std::to_string(getpid());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text << '\n';
  }
  const auto result = read(root);
  std::filesystem::remove_all(root);
  return result;
}

CgroupLimits limits_with(const Files& files) { return read_with(files, read_cgroup_limits); }

TEST(CgroupTest, FreeMemoryIsWhatTheFullestGroupLeavesBesideItsCachedFiles) {
  Files files{{"/proc/meminfo", "MemAvailable: 1000 kB\nSwapFree: 24 kB"},
              {"/proc/self/cgroup", "0::/jobs/one"}};
  EXPECT_EQ(read_with(files, free_host_bytes), kMiB);
  files.insert(
      {{"/sys/fs/cgroup/jobs/one/memory.max", "5000"},
       {"/sys/fs/cgroup/jobs/one/memory.current", "4000"},
       {"/sys/fs/cgroup/jobs/one/memory.stat", "anon 3000\nactive_file 300\ninactive_file 700"}});
  EXPECT_EQ(read_with(files, free_host_bytes), 2000U);
  files.insert(
      {{"/sys/fs/cgroup/jobs/memory.max", "9000"}, {"/sys/fs/cgroup/jobs/memory.current", "9001"}});
  EXPECT_EQ(read_with(files, free_host_bytes), 0U);
  EXPECT_EQ(limits_with({{"/proc/self/cgroup", "4:memory:/"},
                         {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "1024"},
                         {"/sys/fs/cgroup/memory/memory.usage_in_bytes", "1000"},
                         {"/sys/fs/cgroup/memory/memory.stat", "total_inactive_file 100"}})
                .free_bytes,
            124U);
}

TEST(HostMemoryTest, PagesThatArePromisedButNotYetWrittenAreNotFree) {
  const auto source = make_host_memory();
  const std::size_t most = source->free_bytes() / 4 * 3;
  const std::optional<Block> first = source->acquire(most);
  ASSERT_TRUE(first);
  if (resident_bytes(host_pointer(round_up(first->address, kMiB)), kMiB) == 0) {
    EXPECT_FALSE(source->acquire(most));  // some sandboxes call every page resident
  }
  source->release(*first);
  EXPECT_GT(source->free_bytes(), most);
}

TEST(CgroupTest, TakesTheTightestLimitOfVersion2) {
  const CgroupLimits limits = limits_with({{"/proc/self/cgroup", "0::/jobs/one"},
                                           {"/sys/fs/cgroup/jobs/cpu.max", "150000 100000"},
                                           {"/sys/fs/cgroup/jobs/memory.max", "max"},
                                           {"/sys/fs/cgroup/jobs/one/cpu.max", "400000 100000"},
                                           {"/sys/fs/cgroup/jobs/one/memory.max", "1048576"}});
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(limits.memory_bytes, kMiB);
}

TEST(CgroupTest, FindsAContainersLimitsInVersion1) {
  const CgroupLimits limits =
      limits_with({{"/proc/self/cgroup", "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a"},
                   {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000"},
                   {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"},
                   {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "1024"}});
  EXPECT_EQ(limits.cpus, 2.0);
  EXPECT_EQ(limits.memory_bytes, kKiB);
}

TEST(CgroupTest, NoLimit) {
  EXPECT_FALSE(limits_with({}).cpus);
  EXPECT_FALSE(limits_with({{"/proc/self/cgroup", "1:cpu:/\n0::/"},
                            {"/sys/fs/cgroup/cpu.max", "max 100000"},
                            {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                            {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}})
                   .cpus);
}

TEST(CpuDeviceTest, ThreadsFollowTheSettingAndTheAffinity) {
  EXPECT_EQ(CpuDevice({.max_threads = 1}).threads().size(), 1);
  EXPECT_EQ(CpuDevice({.max_threads = 100000}).threads().size(), usable_cpus());
  EXPECT_TRUE(passes_in_forked_child([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(CpuDevice().threads().size(), 1);
  }));
}

TEST(CpuDeviceTest, LargeArraysStartAtDifferentOffsetsInAPage) {
  CpuDevice device;
  std::vector<std::shared_ptr<Allocation>> arrays;
  std::set<Address> offsets;
  for (int array = 0; array < 16; ++array) {
    arrays.push_back(device.allocate(4 * kMiB, "test"));
    offsets.insert(arrays.back()->address() % 4096);
  }
  EXPECT_EQ(offsets.size(), 16U);
}

TEST(HostMemoryTest, EachBlockHasRoomForDeadLanes) {
  CpuDevice device;
  for (const std::size_t bytes : {1 * kKiB, 100 * kKiB, 256 * kKiB, 1 * kMiB, 32 * kMiB}) {
    const std::array blocks{device.allocate(bytes, "a"), device.allocate(bytes, "b"),
                            device.allocate(bytes, "c")};
    for (const auto& block : blocks) {
      std::memset(host_pointer(block->address()) - abi::kLaneSlackBytes, 0xff,
                  abi::kLaneSlackBytes);
      std::memset(host_pointer(block->address()) + bytes, 0xff, abi::kLaneSlackBytes);
    }
    for (const auto& block : blocks) {
      EXPECT_EQ(std::memchr(host_pointer(block->address()), 0xff, bytes), nullptr) << bytes;
    }
  }
}

}  // namespace
}  // namespace taichi_like::runtime
