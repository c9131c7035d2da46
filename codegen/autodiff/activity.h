// Activity analysis. A value is active, and needs a derivative, if it lies on a data-flow path from
// a load of a buffer that has a derivative to a write of such a buffer.
#pragma once

#include <set>
#include <vector>

#include "codegen/autodiff/autodiff.h"

namespace taichi_like::codegen {

class Activity {
 public:
  Activity(const ir::Module& module, const BufferPairs& derivatives);

  bool operator()(ir::Id value) const { return active_[value]; }
  // Whether an instruction writes a buffer that has a derivative.
  bool writes_derivative(ir::Id id) const;
  // Whether a region or a Call makes such a write, or has an active result.
  bool needs_adjoint(ir::Id id) const;
  // Which of the `count` consecutive values from `first` are active, as offsets from `first`.
  std::vector<std::size_t> slots(ir::Id first, std::size_t count) const;
  // The positions of a Function's active parameters, and of its active results.
  std::vector<std::size_t> parameter_slots(ir::Id function) const;
  std::vector<std::size_t> result_slots(ir::Id function) const;

 private:
  bool has_write(ir::Range range) const;

  const ir::Module& m_;
  const BufferPairs& derivatives_;
  std::vector<bool> active_;
  std::set<ir::Id> writing_functions_;
};

// The buffers whose written values may depend differentiably on loads of `source`, transitively.
std::vector<ir::BufferId> buffers_reached_from(const ir::Module& module, ir::BufferId source);

}  // namespace taichi_like::codegen
