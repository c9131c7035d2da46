// What the translator calls to build a kernel. Each function acts on the thread's current kernel.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

void bind_language(pybind11::module_& module);

}  // namespace taichi_like::python
