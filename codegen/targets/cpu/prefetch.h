// Prefetches the memory that later vectors of a loop will access. The hardware does
// not keep up with a walk through main memory, or with vectors that span several cache lines.
#pragma once

#include <map>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cpu {

class Prefetcher {
 public:
  explicit Prefetcher(Emission& e);

  void before(ir::Id access) const;

 private:
  Emission& e_;
  std::map<ir::BufferId, ir::Id> leaders_;  // the access that is furthest ahead
};

}  // namespace taichi_like::codegen::cpu
