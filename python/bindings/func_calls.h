// Bindings for calls of funcs: real funcs, and replays of inlined ones.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

void bind_func_calls(pybind11::module_& module);

}  // namespace taichi_like::python
