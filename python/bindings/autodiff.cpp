#include "python/bindings/autodiff.h"

#include <pybind11/stl.h>

#include <utility>

#include "python/bindings/expr.h"
#include "taichi_like/core/autodiff/forward_mode.h"
#include "taichi_like/core/autodiff/tape.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::Derivative;

thread_local PyObject* observer = nullptr;  // owned

// Wraps a Python callable, so that the core can call it with or without the GIL.
std::function<void()> as_callback(const py::object& function) {
  if (function.is_none()) return {};
  return [kept = keep_from_any_thread(function)] {
    const py::gil_scoped_acquire gil;
    py::handle(static_cast<PyObject*>(kept.get()))();
  };
}

void bind_differentiators(py::module_& module) {
  using detail::Differentiator;
  using detail::ForwardMode;
  using detail::Tape;
  py::class_<Differentiator, std::shared_ptr<Differentiator>>(module, "Differentiator")
      .def("run_as_one",
           [](Differentiator& self, const py::object& forward, const py::object& backward) {
             const std::function<void()> run = as_callback(forward);
             std::function<void()> reverse = as_callback(backward);
             const ReleasedGil release;
             self.run_as_one(run, std::move(reverse));
           })
      .def("follows", &Differentiator::follows, WithoutGil())
      .def("has_derivative", &Differentiator::has_derivative, WithoutGil())
      .def("note_derived", &Differentiator::note_derived, WithoutGil())
      .def("stop", &Differentiator::stop, WithoutGil())
      .def("close", &Differentiator::close, WithoutGil());
  py::class_<ForwardMode, Differentiator, std::shared_ptr<ForwardMode>>(module, "ForwardMode")
      .def_static("begin", &ForwardMode::begin, WithoutGil());
  py::class_<Tape, Differentiator, std::shared_ptr<Tape>>(module, "Tape")
      .def_static(
          "begin",
          [](std::shared_ptr<detail::Context> context, std::string origin, bool clears,
             std::optional<std::size_t> budget) {
            return Tape::begin(std::move(context), std::move(origin), {clears, budget});
          },
          WithoutGil())
      .def("include", &Tape::include, WithoutGil())
      .def(
          "run_backwards",
          [](Tape& self) {
            self.run_backwards([] {
              const py::gil_scoped_acquire gil;
              if (PyErr_CheckSignals() != 0) throw py::error_already_set();
            });
          },
          WithoutGil())
      .def("statistics", [](const Tape& self) {
        return std::pair(self.statistics().peak_bytes, self.statistics().repeated_steps);
      });
  module.def("call_unobserved", [](const py::function& action) {
    const detail::Unobserved unobserved;
    return action();
  });
}

}  // namespace

py::handle launch_observer() {
  return observer != nullptr && !detail::Unobserved::is_on() ? observer : nullptr;
}

std::shared_ptr<void> keep_from_any_thread(py::object object) {
  return {object.release().ptr(), [](void* kept) {
            if (Py_IsInitialized() == 0) return;
            const py::gil_scoped_acquire gil;
            Py_DECREF(static_cast<PyObject*>(kept));
          }};
}

void bind_autodiff(py::module_& module) {
  module.def("observe_launches", [](const py::object& next) {
    Py_XDECREF(std::exchange(observer, next.is_none() ? nullptr : next.inc_ref().ptr()));
  });
  module.def("launch_observer", []() -> py::object {
    const py::handle found = launch_observer();
    return found ? py::reinterpret_borrow<py::object>(found) : py::none();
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
  module.def(
      "refuse_derivative",
      [](const detail::Field& field, int kind) {
        refuse_derivative(field, static_cast<Derivative>(kind));
      },
      WithoutGil());
  bind_differentiators(module);
}

}  // namespace taichi_like::python
