// Anti-aliased shapes in batches, for the windows' canvases.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

void bind_raster(pybind11::module_& module);

}  // namespace taichi_like::python
