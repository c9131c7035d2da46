// The nodes of layouts, as Python builds them and as kernels use them.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

void bind_layouts(pybind11::module_& module);

}  // namespace taichi_like::python
