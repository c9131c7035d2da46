// What `ti.ad` needs of the core.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>

namespace taichi_like::python {

// What this thread's kernel calls go to instead, as `observer(kernel, args)`; null if nothing.
pybind11::handle launch_observer();

// A handle that may die on any thread.
std::shared_ptr<void> keep_from_any_thread(pybind11::object object);

void bind_autodiff(pybind11::module_& module);

}  // namespace taichi_like::python
