// The entry point of taichi_like._core.
#include <pybind11/pybind11.h>

#include "python/bindings/runtime.h"

PYBIND11_MODULE(_core, module) {
  module.doc() = "The compiler and runtime behind taichi_like. Private.";
  taichi_like::python::bind_runtime(module);
}
