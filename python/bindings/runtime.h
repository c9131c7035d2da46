// Contexts and devices, for Python.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

// Binds detail::Context as `Context`, held by shared_ptr.
void bind_runtime(pybind11::module_& module);

}  // namespace taichi_like::python
