// What `ti.ad` needs of the core.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

// What this thread's kernel calls go to instead, as `observer(kernel, args)`; null if nothing.
pybind11::handle launch_observer();

void bind_autodiff(pybind11::module_& module);

}  // namespace taichi_like::python
