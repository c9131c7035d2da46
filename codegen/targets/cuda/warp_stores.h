// Coalesces a warp's stores of vector or matrix elements, by staging them in shared memory.
// Otherwise each component's store would send part of every 32-byte sector to the L2 cache. Loads
// gain nothing from this, since the L1 cache keeps the sectors.
#pragma once

#include <set>

#include "codegen/llvm/memory.h"

namespace taichi_like::codegen::cuda {

class WarpStores {
 public:
  explicit WarpStores(Emission& e);

  bool takes(ir::Id store) const { return packed_.contains(store) || wide_.contains(store); }
  void emit(ir::Id store);

 private:
  class Transfer;

  Emission& e_;
  std::set<ir::Id> packed_;  // neighbouring threads have adjacent elements
  std::set<ir::Id> wide_;    // worth staging at any offsets, and with some threads absent
  std::uint32_t bytes_per_thread_ = 0;
  Value* staging_ = nullptr;
};

}  // namespace taichi_like::codegen::cuda
