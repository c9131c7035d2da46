// Makes a kernel's float sums the same in any order, and owns the memory that this takes.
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

  // Rewrites a normalised module, and adds the fields that this takes. Its buffers from
  // `first_sparse` on are those that stand for its sparse layouts. Without `deterministic`, only
  // sums into variables are rewritten.
  ExactSums(Context& context, ir::Module& module, std::vector<FieldBinding>& fields,
            ir::BufferId first_sparse);

  std::size_t array_count() const { return large_targets_.size(); }
  // Appends the accumulators of one launch to its arrays. They last as long as the result.
  [[nodiscard]] Memory append_arrays(std::vector<ArrayView>& arrays) const;
  // Throws if an array that is added to late can be seen through another.
  void require_apart(std::span<const codegen::ArrayTraits> arrays) const;

 private:
  Context& context_;
  std::vector<ir::BufferId> large_targets_;  // whose accumulators are arrays, in their order
  ir::Signature signature_;
};

}  // namespace taichi_like::detail
