// Which places the iterations of a parallel loop are sure to share. Footprint answers the opposite
// question, which they are sure not to; much lies between the two.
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
  // The axes with more than one index, as far as is known.
  Axes long_axes() const { return long_axes_; }
  // The axes whose index may influence a value.
  Axes axes_of(ir::Id value) const { return influences(value) & ~kBinned; }
  // Iterations that differ only on these axes reach the same element.
  Axes shared_along(ir::Id access) const { return long_axes_ & ~influences_on(access); }
  // Whether an index comes from a float, as in a histogram, so that it is likely to repeat.
  bool is_binned(ir::Id access) const { return (influences_on(access) & kBinned) != 0; }

  // One scalar of an access.
  struct Scalar {
    ir::Id access;
    std::uint32_t k;

    auto operator<=>(const Scalar&) const = default;
  };
  // The scalars of the user's written buffers, in program order, in groups that never meet.
  std::vector<std::vector<Scalar>> written_cells() const;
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

// Whether the user's code alone decides what happens to a buffer.
bool is_users_memory(const ir::Buffer& buffer);

}  // namespace taichi_like::codegen
