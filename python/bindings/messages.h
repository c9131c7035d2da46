// What a CUDA-aware MPI needs of us: memory that it can share, and a current context.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

void bind_messages(pybind11::module_& module);

}  // namespace taichi_like::python
