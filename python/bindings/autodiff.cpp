#include "python/bindings/autodiff.h"

#include <utility>

#include "python/bindings/expr.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/derivatives.h"
#include "taichi_like/core/validator.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::Derivative;

thread_local PyObject* observer = nullptr;  // owned

}  // namespace

py::handle launch_observer() { return observer; }

void bind_autodiff(py::module_& module) {
  module.def("observe_launches", [](const py::object& next) {
    Py_XDECREF(std::exchange(observer, next.is_none() ? nullptr : next.inc_ref().ptr()));
  });
  module.def("launch_observer", []() -> py::object {
    return observer ? py::reinterpret_borrow<py::object>(observer) : py::none();
  });
  module.def(
      "attach_derivative",
      [](const detail::Field& field, int kind, std::shared_ptr<detail::Field> derivative) {
        attach_derivative(field, static_cast<Derivative>(kind), std::move(derivative));
      },
      WithoutGil());
  module.def(
      "clear_derivatives",
      [](detail::Context& context, int kind) {
        clear_derivatives(context, static_cast<Derivative>(kind));
      },
      WithoutGil());
  module.def("stop_gradient",
             [](const detail::Grid& grid) { current_builder().stop_gradient(grid.buffer); });
  py::class_<detail::Validator>(module, "Validator").def(py::init());
}

}  // namespace taichi_like::python
