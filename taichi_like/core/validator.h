// Runs the kernels of one tape, and fails when one overwrites a value that an adjoint would read.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "taichi_like/core/derivatives.h"

namespace taichi_like::detail {

// For one thread. It keeps an i32 for each scalar of the fields and ndarrays that it has seen.
class Validator {
 public:
  // As Kernel::launch. The KernelFailure has the line of the write and that of the read.
  void launch(Kernel& kernel, std::span<const abi::Word> params, std::span<const ArrayView> arrays,
              std::span<abi::Word> results);

 private:
  const Field& marks_for(Context& context, const FieldBinding& binding, const ir::Buffer& layout);
  std::shared_ptr<Kernel> instrument(const Kernel& kernel, const std::vector<bool>& is_ndarray);

  std::map<std::shared_ptr<FieldDerivatives>, std::shared_ptr<Field>> marks_;  // by field
  std::map<std::pair<std::shared_ptr<Kernel>, std::vector<bool>>, std::shared_ptr<Kernel>> kernels_;
  std::vector<std::string> sites_;  // "file:line" of mark 1, 2, ...
};

}  // namespace taichi_like::detail
