// Which values need a derivative: those on a path from a buffer that has one to another.
#pragma once

#include <vector>

#include "codegen/autodiff/autodiff.h"

namespace taichi_like::codegen {

class Activity {
 public:
  // Throws NotDifferentiable if a recursive function lies on such a path.
  Activity(const ir::Module& module, const BufferPairs& derivatives);

  bool operator()(ir::Id value) const { return active_[value]; }
  // Whether an instruction writes a buffer that has a derivative.
  bool writes_derivative(ir::Id id) const;
  // Whether a region holds such a write, or has an active result.
  bool matters(ir::Id region) const;
  // The positions of the active ones among `count` values from `first` on.
  std::vector<std::size_t> slots(ir::Id first, std::size_t count) const;

 private:
  const ir::Module& m_;
  const BufferPairs& derivatives_;
  std::vector<bool> active_;
};

// The buffers whose written values may depend smoothly on what is loaded from `source`.
std::vector<ir::BufferId> buffers_reached_from(const ir::Module& module, ir::BufferId source);

}  // namespace taichi_like::codegen
