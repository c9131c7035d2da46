#include "taichi_like/core/launch/staged_arrays.h"

#include <algorithm>

namespace taichi_like::detail {

StagedArrays::StagedArrays(runtime::Device& device, Launch& launch) : device_(device) {
  struct HostArray {
    ByteRange range;
    std::size_t index;
  };
  std::vector<HostArray> arrays;
  for (std::size_t k = 0; k < launch.arrays.size(); ++k) {
    if (!launch.arrays[k].on_host) continue;
    const ByteRange range = range_of(*launch.parameters[k].buffer, launch.arrays[k]);
    if (range.begin != range.end) arrays.push_back({range, k});
  }
  std::ranges::sort(arrays, {}, [](const HostArray& array) { return array.range.begin; });

  for (auto first = arrays.begin(); first != arrays.end();) {
    ByteRange joined = first->range;
    auto last = first;
    for (; last != arrays.end() && last->range.intersects(joined); ++last) {
      joined.end = std::max(joined.end, last->range.end);
    }
    // The code was specialised for the host address' alignment, so the copy preserves it.
    const std::size_t skew = joined.begin % runtime::kAllocationAlignment;
    const std::size_t bytes = joined.end - joined.begin;
    memory_.push_back(device.allocate_uninitialized(
        skew + bytes, "a host array passed to kernel " + launch.variant.module.signature.name));
    const runtime::Address shift = memory_.back()->address() + skew - joined.begin;
    device.copy_from_host(joined.begin + shift, runtime::host_pointer(joined.begin), bytes);
    for (; first != last; ++first) {
      launch.arguments[launch.variant.plan.layout.address(launch.variant.arrays[first->index])] +=
          shift;
      if (launch.parameters[first->index].written)
        written_.push_back({first->range, first->range.begin + shift});
    }
  }
}

void StagedArrays::copy_back() const {
  for (const auto& [host, address] : written_) {
    device_.copy_to_host(runtime::host_pointer(host.begin), address, host.end - host.begin);
  }
}

}  // namespace taichi_like::detail
