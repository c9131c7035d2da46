// Finds the locations that iterations of a parallel loop certainly share. Footprint proves the
// opposite, that they share none; for many accesses, neither can be shown.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/analysis/footprint.h"
#include "codegen/analysis/values.h"

namespace taichi_like::codegen {

class Sharing {
 public:
  Sharing(const ir::Module& module, ir::Id loop);

  const Footprint& footprint() const { return footprint_; }
  // The axes that may have more than one iteration.
  Axes long_axes() const { return long_axes_; }
  // The axes whose induction variable a value may depend on.
  Axes axes_of(ir::Id value) const { return influences(value) & ~kBinned; }
  // The axes that an access does not depend on: iterations that differ only there share its
  // element.
  Axes shared_along(ir::Id access) const { return long_axes_ & ~influences_on(access); }
  // Whether an index is converted from a float, as in a histogram, and so is likely to repeat.
  bool is_binned(ir::Id access) const { return (influences_on(access) & kBinned) != 0; }

  // The k-th component that an access loads or stores.
  struct Scalar {
    ir::Id access;
    std::uint32_t k;

    auto operator<=>(const Scalar&) const = default;
  };
  // Partitions the accesses to the user's shared, written locations into mutually disjoint "cells".
  // Each cell is in program order.
  std::vector<std::vector<Scalar>> written_cells() const;
  // Whether two scalars certainly have the same address.
  bool are_same_cell(Scalar a, Scalar b) const;

 private:
  static constexpr Axes kBinned = Axes{1} << 63;

  Axes influences(ir::Id value) const;
  Axes influences_on(ir::Id access) const;
  Axes infer(ir::Id id, const std::vector<bool>& written) const;

  const ir::Module& m_;
  ir::Id loop_;
  Footprint footprint_;
  Axes long_axes_ = 0;
  std::vector<Axes> influences_;  // of the instructions inside the loop
};

// False for the compiler's own buffers, GPU shared arrays and private copies.
bool is_users_memory(const ir::Buffer& buffer);

}  // namespace taichi_like::codegen
