// The memory of fields and ndarrays, for Python.
#pragma once

#include <pybind11/pybind11.h>

#include "taichi_like/core/field.h"

namespace taichi_like::python {

// Binds detail::Field as `Storage`, and `ArrayBase`, the raw base class of ndarrays.
void bind_storage(pybind11::module_& module);

// The storage of an ndarray; null for any other object.
detail::Field* storage_of_ndarray(PyObject* object);

}  // namespace taichi_like::python
