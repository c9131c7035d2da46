// Replaces the quantised fields of a kernel with the fields of their words.
#pragma once

#include <memory>
#include <vector>

#include "codegen/quant/uses.h"
#include "taichi_like/core/kernel.h"

namespace taichi_like::detail {

class QuantisedFields {
 public:
  // Appends a buffer and a binding for each field of words.
  QuantisedFields(ir::Module& module, std::vector<FieldBinding>& fields);

  const std::vector<QuantisedTarget>& targets() const { return targets_; }
  // Keeps the form of a front end's module, which autodiff needs.
  ir::Module lower_as_written(const ir::Module& module, bool check_bounds) const;
  // Gives faster code, in canonical form.
  ir::Module lower(ir::Module module, bool check_bounds) const;

 private:
  ir::Module without_fields(ir::Module lowered) const;

  codegen::quant::Uses uses_;
  std::vector<std::shared_ptr<const Packing>> packings_;  // which `uses_` points into
  std::vector<QuantisedTarget> targets_;
};

}  // namespace taichi_like::detail
