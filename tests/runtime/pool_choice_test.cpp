#include "runtime/memory/pool_choice.h"

#include <gmock/gmock.h>

#include "runtime/memory/byte_size.h"

namespace taichi_like::runtime {
namespace {

using enum PoolKind;
using testing::HasSubstr;

// 16 GiB, of which 8 are free.
DeviceInfo card(bool DeviceInfo::* flipped = nullptr) {
  DeviceInfo info{.arch = Arch::kCuda,
                  .total_bytes = 16 * kGiB,
                  .free_bytes = 8 * kGiB,
                  .managed_memory = true,
                  .concurrent_managed_access = true,
                  .memory_advice = true};
  if (flipped) info.*flipped = !(info.*flipped);
  return info;
}

struct Row {
  DeviceInfo probe;
  MemoryRequest request;
  PoolKind kind;
  double cap_gib;
  const char* reason;
  const char* warning = nullptr;
};

TEST(PoolChoiceTest, TheFirstRowThatFitsDecides) {
  const DeviceInfo no_managed = card(&DeviceInfo::managed_memory);
  const DeviceInfo no_concurrency = card(&DeviceInfo::concurrent_managed_access);
  const DeviceInfo no_advice = card(&DeviceInfo::memory_advice);
  const DeviceInfo integrated = card(&DeviceInfo::integrated);
  DeviceInfo tegra = no_concurrency;
  tegra.integrated = true;
  const DeviceInfo host{.total_bytes = 16 * kGiB, .free_bytes = kGiB};

  const std::vector<Row> table = {
      // Managed memory does not work.
      {no_managed, {}, kDevice, 15, "no managed memory"},
      {no_managed, {kManaged}, kDevice, 15, "no managed memory", "no managed memory"},
      {no_concurrency, {kManaged}, kDevice, 15, "concurrent", "concurrent"},
      {no_advice, {kManaged}, kDevice, 15, "cuMemAdvise", "cuMemAdvise"},
      {no_advice, {.gigabytes = 32}, kDevice, 16, "cuMemAdvise"},
      {tegra, {}, kDevice, 15, "concurrent"},
      // A pool was asked for.
      {card(), {kManaged}, kManaged, 7, "asked for"},
      {card(), {kManaged, 1.0}, kManaged, 8, "asked for"},
      {card(), {kManaged, {}, 32}, kManaged, 32, "asked for", "pages"},
      {card(), {kDevice, {}, 32}, kDevice, 16, "asked for"},
      {integrated, {kDevice}, kDevice, 15, "asked for"},
      // The GPU shares the host's memory.
      {integrated, {}, kManaged, 7, "shares"},
      {card(&DeviceInfo::host_page_tables), {.gigabytes = 2}, kManaged, 2, "shares"},
      // device_memory_GB is more than is free.
      {card(), {.gigabytes = 9}, kManaged, 9, "more than the free VRAM", "pages"},
      // Otherwise.
      {card(), {}, kDevice, 15, "of its own"},
      {card(), {.gigabytes = 8}, kDevice, 8, "of its own"},
      {card(), {.fraction = 0.75}, kDevice, 12, "of its own"},
      {card(), {kAuto, 0.25, 32}, kDevice, 4, "of its own", "smaller, device_memory_fraction=0.25"},
      {card(), {kAuto, 0.25, 2}, kDevice, 2, "of its own", "smaller, device_memory_GB=2"},
      // The CPU has one pool, under the same caps.
      {host, {kManaged}, kHost, 16, "host"},
      {host, {.gigabytes = 2}, kHost, 2, "host"},
      {host, {.gigabytes = 1e300}, kHost, 16, "host"},
  };
  for (const Row& row : table) {
    SCOPED_TRACE(testing::Message() << "row " << &row - table.data());
    const PoolChoice choice = choose_pool(row.probe, row.request);
    EXPECT_EQ(choice.kind, row.kind);
    EXPECT_EQ(static_cast<double>(choice.cap_bytes) / kGiB, row.cap_gib);
    EXPECT_THAT(choice.reason, HasSubstr(row.reason));
    EXPECT_EQ(choice.oversubscribe, row.kind == kManaged && row.cap_gib > 8);
    if (row.warning) {
      EXPECT_THAT(choice.warnings, testing::ElementsAre(HasSubstr(row.warning)));
    } else {
      EXPECT_THAT(choice.warnings, testing::IsEmpty());
    }
  }
}

TEST(PoolChoiceTest, HeadroomGrowsWithTheCardAndOnlyByDefault) {
  const auto headroom = [](std::size_t total, MemoryRequest request = {}) {
    return choose_pool({.arch = Arch::kCuda, .total_bytes = total}, request).headroom_bytes;
  };
  EXPECT_EQ(headroom(kGiB), 128 * kMiB);
  EXPECT_EQ(headroom(8 * kGiB), 512 * kMiB);
  EXPECT_EQ(headroom(80 * kGiB), kGiB);
  EXPECT_EQ(headroom(80 * kGiB, {.fraction = 1}), 0U);
}

}  // namespace
}  // namespace taichi_like::runtime
