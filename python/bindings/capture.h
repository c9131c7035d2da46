// Captures, for Python.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

// Binds detail::Recording.
void bind_capture(pybind11::module_& module);

// If this thread is capturing, makes the capture keep a NumPy array alive.
void keep_if_capturing(PyObject* array);

}  // namespace taichi_like::python
