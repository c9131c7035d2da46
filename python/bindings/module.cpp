// The entry point of taichi_like._core.
#include <pybind11/pybind11.h>

#include "python/bindings/autodiff.h"
#include "python/bindings/capture.h"
#include "python/bindings/errors.h"
#include "python/bindings/foreign_arrays.h"
#include "python/bindings/func_calls.h"
#include "python/bindings/guards.h"
#include "python/bindings/language.h"
#include "python/bindings/launcher.h"
#include "python/bindings/layouts.h"
#include "python/bindings/library.h"
#include "python/bindings/mpi_buffers.h"
#include "python/bindings/raster.h"
#include "python/bindings/runtime.h"
#include "python/bindings/storage.h"
#include "python/bindings/views.h"

PYBIND11_MODULE(_core, module, pybind11::mod_gil_not_used()) {
  module.doc() = "The compiler and runtime behind taichi_like. Private.";
  taichi_like::python::bind_errors(module);
  taichi_like::python::bind_runtime(module);
  taichi_like::python::bind_storage(module);
  taichi_like::python::bind_views(module);
  taichi_like::python::bind_foreign_arrays(module);
  taichi_like::python::bind_mpi_buffers(module);
  taichi_like::python::bind_language(module);
  taichi_like::python::bind_func_calls(module);
  taichi_like::python::bind_layouts(module);
  taichi_like::python::bind_launcher(module);
  taichi_like::python::bind_guards(module);
  taichi_like::python::bind_capture(module);
  taichi_like::python::bind_autodiff(module);
  taichi_like::python::bind_algorithms(module);
  taichi_like::python::bind_geometry(module);
  taichi_like::python::bind_solvers(module);
  taichi_like::python::bind_raster(module);
}
