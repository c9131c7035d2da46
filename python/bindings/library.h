// The library's algorithms, geometry and solvers, for Python. A Python module wraps each of them.
#pragma once

#include <pybind11/pybind11.h>

#include "python/bindings/expr.h"
#include "taichi_like/library/library.h"

namespace taichi_like::python {

void bind_algorithms(pybind11::module_& module);
void bind_geometry(pybind11::module_& module);
void bind_solvers(pybind11::module_& module);

// Makes the library write into the kernel that this thread is building.
struct InKernel {
  detail::library::Writing writing{current_builder()};
};
using Writes = pybind11::call_guard<InKernel>;

}  // namespace taichi_like::python
