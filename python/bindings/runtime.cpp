#include "python/bindings/runtime.h"

namespace taichi_like::python {

void bind_runtime(pybind11::module_& module) {
  module.attr("version") = TAICHI_LIKE_VERSION;
  module.attr("llvm_version") = TAICHI_LIKE_LLVM_VERSION;
}

}  // namespace taichi_like::python
