// Asks early for the memory that later vectors of a CPU loop will walk through. The hardware does
// not keep up where a vector spans several cache lines and the body is long.
#pragma once

#include <map>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

class Prefetcher {
 public:
  explicit Prefetcher(Emission& e);

  void before(ir::Id access) const;

 private:
  Emission& e_;
  std::map<ir::BufferId, ir::Id> leaders_;  // the access that is furthest ahead
};

}  // namespace taichi_like::codegen
