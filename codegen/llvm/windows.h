// Loads lanes that lie at known distances from each other as a few whole vectors and shuffles,
// which is several times quicker than a gather.
#pragma once

#include <optional>

#include "codegen/llvm/memory.h"

namespace taichi_like::codegen {

class Windows {
 public:
  // Nothing if the place has no pattern, or one that a gather serves as well.
  static std::optional<Windows> over(Emission& e, const Place& place);

  // Each component's vector. All lanes must be live.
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
  Pattern pattern_;  // of each run of lanes
  std::int64_t lowest_;
  int length_;  // of a window, and of a run
};

}  // namespace taichi_like::codegen
