// Coalesces a warp's stores of adjacent vector or matrix elements, by staging them in shared
// memory. Otherwise each component's store would send part of every 32-byte sector to the L2 cache.
#pragma once

#include <set>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cuda {

class WarpStores {
 public:
  explicit WarpStores(Emission& e);

  bool takes(ir::Id store) const { return stores_.contains(store); }
  void emit(ir::Id store);

 private:
  Emission& e_;
  std::set<ir::Id> stores_;
  std::uint32_t bytes_per_thread_ = 0;
  Value* staging_ = nullptr;
};

}  // namespace taichi_like::codegen::cuda
