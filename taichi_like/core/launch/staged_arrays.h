// Device copies of a CUDA launch's host arrays. Arrays that overlap on the host overlap there too.
#pragma once

#include <memory>
#include <vector>

#include "taichi_like/core/launch/executor.h"

namespace taichi_like::detail {

class StagedArrays {
 public:
  // Copies the host arrays in, and points the launch's arguments at the copies.
  StagedArrays(runtime::Device& device, Launch& launch);
  // Copies the written arrays back. If there are any, this waits for the launch.
  void copy_back() const;

 private:
  struct Staged {
    ByteRange host;
    runtime::Address device;
  };

  runtime::Device& device_;
  std::vector<std::shared_ptr<runtime::Allocation>> memory_;
  std::vector<Staged> written_;
};

}  // namespace taichi_like::detail
