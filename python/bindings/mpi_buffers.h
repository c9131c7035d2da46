// Support for CUDA-aware MPI: device memory that it can share, and a current CUDA context.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

void bind_mpi_buffers(pybind11::module_& module);

}  // namespace taichi_like::python
