// Makes a kernel's float sums independent of their order, and allocates their accumulators.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "codegen/passes/passes.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/kernel.h"

namespace taichi_like::detail {

class ExactSums {
 public:
  using Memory = std::vector<std::shared_ptr<runtime::Allocation>>;

  // Rewrites a normalised module, and appends the fields that it then needs. The buffers from
  // `first_sparse` on are those of the lowered sparse layouts. Without `deterministic`, only sums
  // into variables are rewritten.
  ExactSums(Context& context, ir::Module& module, std::vector<FieldBinding>& fields,
            ir::BufferId first_sparse);

  std::size_t array_count() const { return large_targets_.size(); }
  // Appends the accumulators of one launch to its arrays. The result owns their memory.
  [[nodiscard]] Memory append_arrays(std::vector<ArrayView>& arrays) const;
  // Throws if a target array aliases another argument, since its additions are deferred.
  void require_apart(std::span<const codegen::ArrayTraits> arrays) const;

 private:
  Context& context_;
  // Targets whose accumulators are arrays, in array order.
  std::vector<ir::BufferId> large_targets_;
  ir::Signature signature_;
};

}  // namespace taichi_like::detail
