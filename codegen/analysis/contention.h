// Finds the atomics whose result depends on the order in which iterations execute them.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/analysis/values.h"
#include "codegen/ir/module.h"

namespace taichi_like::codegen {

struct Contention {
  enum class Kind : std::uint8_t {
    UnobservedSum,  // a float addition that nothing in the loop observes, so it can be deferred
    ObservedSum,    // a float addition whose target the loop may also read or overwrite
    Product,        // a float multiplication
    Claim,       // reads a float and zeroes it, as an adjoint does to give one iteration a gradient
    UsedResult,  // any other use of the old value
  };
  ir::Id atomic;
  Kind kind;
};

// The order-dependent atomics of one parallel loop. The module must be normalised.
std::vector<Contention> find_contention(const ir::Module& module, const Uses& uses, ir::Id loop);

}  // namespace taichi_like::codegen
