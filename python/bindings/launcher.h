// `Launcher`, the object that @ti.kernel returns. A call whose specialisation exists runs no Python
// code; anything unusual goes to the kernel's definition in taichi_like._frontend.kernel.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

void bind_launcher(pybind11::module_& module);

}  // namespace taichi_like::python
