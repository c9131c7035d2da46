// Replaces a gather whose lanes are at known relative offsets by a few contiguous vector loads
// ("windows") and shuffles, which is several times quicker.
#pragma once

#include <optional>

#include "codegen/llvm/memory.h"

namespace taichi_like::codegen {

class Windows {
 public:
  // Returns nothing if the offsets have no known pattern, or if a gather is as cheap.
  static std::optional<Windows> over(Emission& e, const Place& place);

  // Returns a vector for each component. All lanes must be live.
  ValueList load() const;

 private:
  Windows(Emission& e, const Place& place, Pattern pattern);

  std::int64_t position(std::size_t lane, int component) const {
    return pattern_[lane] + component - lowest_;
  }
  int cost() const;
  Value* column(Value* first, int component) const;

  Emission* e_;
  const Place* place_;
  Pattern pattern_;  // relative offsets within each run of lanes
  std::int64_t lowest_;
  int length_;  // scalars in a window, and lanes in a run
};

}  // namespace taichi_like::codegen
