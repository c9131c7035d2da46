// A queue of launches that may overlap with those of other streams. On the CPU, none overlap.
#pragma once

#include <cstddef>
#include <memory>

#include "runtime/cuda/side_streams.h"
#include "taichi_like/core/context.h"

namespace taichi_like::detail {

class Stream {
 public:
  explicit Stream(std::shared_ptr<Context> context);

  Context& context() const { return *context_; }
  // Null on the CPU.
  runtime::SideStream* side() const { return side_.get(); }
  // Like Context::scratch, for this stream's launches alone. Needs the launch mutex.
  runtime::Address scratch(std::size_t bytes);
  // Makes its later launches wait for those that are now queued in `other`.
  void follow(const Stream& other);

 private:
  std::shared_ptr<Context> context_;
  std::unique_ptr<runtime::SideStream> side_;
  std::shared_ptr<runtime::Allocation> scratch_;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace taichi_like::detail
