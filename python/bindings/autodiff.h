// The bindings behind `ti.ad`.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>

namespace taichi_like::python {

// The callable that intercepts this thread's kernel calls, as `observer(kernel, args)`, or null.
pybind11::handle launch_observer();

// An owning reference that may be released on any thread.
std::shared_ptr<void> keep_from_any_thread(pybind11::object object);

void bind_autodiff(pybind11::module_& module);

}  // namespace taichi_like::python
