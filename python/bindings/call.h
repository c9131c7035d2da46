// One call of a kernel: converting its arguments, finding its specialisation, and launching that.
#pragma once

#include <pybind11/pybind11.h>

#include <span>
#include <vector>

#include "python/bindings/specialisations.h"

namespace taichi_like::python {

// Positional arguments. As in a vectorcall, the values of any keywords follow the span's end.
using Arguments = std::span<PyObject* const>;

// What a Launcher calls.
struct Callee {
  pybind11::object definition;
  std::vector<Parameter> parameters;
  bool is_prepared = false;  // `parameters` is filled in
  Specialisations specialisations;
};

// A specialisation with a snapshot of the Python values that it read, so that it can be launched
// after they have changed.
struct Version {
  std::shared_ptr<Specialisation> specialisation;
  std::vector<abi::Word> hidden;
  std::vector<pybind11::object> hidden_arrays;
  std::vector<ArrayKind> arrays;  // of the parameters
};

// Overrides what a launch runs: a saved Version, the adjoint, or both. It may name a stream.
struct Substitute {
  const Version* version = nullptr;
  bool is_adjoint = false;
  detail::Stream* stream = nullptr;
};

// Calls a method of one of our Python objects. Errors meant for the user lose our traceback frames.
template <typename... Values>
pybind11::object ask(pybind11::handle owner, const char* method, Values&&... values) {
  try {
    return owner.attr(method)(std::forward<Values>(values)...);
  } catch (pybind11::error_already_set& error) {
    if (!error.matches(pybind11::module_::import("taichi_like._base.errors").attr("USER_ERRORS")))
      throw;
    PyException_SetTraceback(error.value().ptr(), Py_None);
    PyErr_SetObject(error.type().ptr(), error.value().ptr());
  }
  throw pybind11::error_already_set();
}

pybind11::tuple to_tuple(Arguments arguments);
// The keyword arguments that follow these. `keywords` may be null.
pybind11::dict to_dict(Arguments arguments, PyObject* keywords);

// Resolves keywords and defaults, and returns a tuple with one argument for each parameter.
pybind11::object bind_arguments(const Callee& callee, Arguments arguments, PyObject* keywords);

// Runs the kernel, and returns its results.
pybind11::object launch(Callee& callee, Arguments arguments, PyObject* keywords,
                        Substitute substitute = {});
// Returns a report on the code that such a launch would run.
pybind11::object inspect_launch(Callee& callee, Arguments arguments, PyObject* keywords,
                                Substitute substitute = {});
// The Version that a launch would run now.
pybind11::object current_version(Callee& callee, Arguments arguments, PyObject* keywords);
// The positions of the array parameters that such a launch may write.
pybind11::set written_arrays(Callee& callee, Arguments arguments, PyObject* keywords);

}  // namespace taichi_like::python
