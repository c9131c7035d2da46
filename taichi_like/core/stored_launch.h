// A launch that is kept to run later, by a capture or a tape.
#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "taichi_like/core/field.h"

namespace taichi_like::detail {

// It keeps the kernel and its ndarrays alive. The caller must keep other arrays alive.
struct StoredLaunch {
  StoredLaunch() = default;
  StoredLaunch(std::shared_ptr<Kernel> launched, std::span<const abi::Word> words,
               std::span<const ArrayView> views)
      : kernel(std::move(launched)),
        params(words.begin(), words.end()),
        arrays(views.begin(), views.end()) {
    for (ArrayView& array : arrays) {
      array.gradient = nullptr;
      if (const Field* owner = std::exchange(array.owner, nullptr))
        ndarrays.push_back(owner->binding().memory);
    }
  }

  std::shared_ptr<Kernel> kernel;
  std::vector<abi::Word> params;
  std::vector<ArrayView> arrays;
  std::vector<std::shared_ptr<runtime::Allocation>> ndarrays;
};

}  // namespace taichi_like::detail
