// Our exceptions, as Python sees them.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

// Adds the runtime's exceptions, and maps the compiler's and kernels' to taichi_like._base.errors.
void bind_errors(pybind11::module_& module);

}  // namespace taichi_like::python
