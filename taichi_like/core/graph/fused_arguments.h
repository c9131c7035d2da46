// Finds the arguments of fusion's kernels among those of the launches that they replace.
#pragma once

#include <span>
#include <vector>

#include "taichi_like/core/graph/window.h"

namespace taichi_like::detail {

class FusedArguments {
 public:
  // `launched` is the sequence as its Window gave it. A field of `signature` beyond its buffers is
  // fusion's own, and gets a place in the shadows.
  FusedArguments(const fusion::Sequence& launched, const ir::Signature& signature);

  std::size_t shadow_bytes() const { return shadow_bytes_; }
  // The address of each buffer of the signature.
  std::vector<runtime::Address> addresses(const Launches& members, runtime::Address shadows) const;
  // The argument block of a kernel with that signature. `own_params` follow those of the members.
  std::vector<abi::Word> block(const Variant& variant, const Launches& members,
                               runtime::Address shadows,
                               std::span<const abi::Word> own_params = {}) const;

 private:
  std::vector<std::vector<ir::BufferId>> views_;  // the buffer of each view of each member
  std::size_t launched_buffers_;
  std::vector<std::size_t> offsets_;  // of the other buffers
  std::size_t shadow_bytes_ = 0;
};

}  // namespace taichi_like::detail
