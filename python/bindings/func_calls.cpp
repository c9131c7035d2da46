#include "python/bindings/func_calls.h"

#include <pybind11/stl.h>

#include <algorithm>

#include "python/bindings/expr.h"
#include "taichi_like/lang/function.h"
#include "taichi_like/lang/replay.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::Function;
using detail::Place;
using detail::RecordedCall;

// Nothing if one of them is a value.
std::optional<std::vector<Place>> places_of(py::handle expressions) {
  std::vector<Place> places;
  for (const py::handle expression : expressions) {
    if (!is_place(expression)) return std::nullopt;
    places.push_back(to_place(expression));
  }
  return places;
}

void bind_real_funcs(py::module_& module) {
  py::class_<Function>(module, "Function")
      .def_property_readonly("parameters", [](const Function& self) { return self.parameters; })
      .def("is_self_contained",
           [](const Function& self) { return is_self_contained(current_builder(), self); })
      .def("call", [](const Function& self, py::handle arguments,
                      const std::vector<detail::ValueKind>& results) {
        return call(current_builder(), self, each(arguments, to_value), results);
      });
  module.def("begin_function", [](py::handle arguments) {
    return begin_function(current_builder(), each(arguments, to_value));
  });
  module.def("end_function", [](py::handle results) {
    return end_function(current_builder(), each(results, to_value));
  });
  module.def("is_private_variable", [](py::handle place) {
    const ir::Id local = to_place(place).local;
    return local != ir::kNoId && !current_builder().is_shared(local);
  });
}

void bind_replays(py::module_& module) {
  // As a key for a dict; None if the call cannot be replayed.
  module.def("kinds_for_replay", [](py::handle parameters) -> py::object {
    const auto places = places_of(parameters);
    const auto kinds = places ? kinds_for_replay(current_builder(), *places) : std::nullopt;
    if (!kinds) return py::none();
    py::list key;
    for (const auto& [type, shape, is_untyped] : *kinds)
      key.append(py::make_tuple(type, shape, is_untyped));
    return py::tuple(key);
  });
  py::class_<RecordedCall>(module, "RecordedCall")
      .def(py::init([](py::handle parameters) {
        return RecordedCall(current_builder(),
                            places_of(parameters).value_or(std::vector<Place>()));
      }))
      .def("end",
           [](RecordedCall& self, const py::list& results) {
             return std::none_of(results.begin(), results.end(), is_place) &&
                    self.end(current_builder(), each(results, to_value));
           })
      .def("replay", [](RecordedCall& self, py::handle parameters) {
        return self.replay(current_builder(), places_of(parameters).value_or(std::vector<Place>()));
      });
}

}  // namespace

void bind_func_calls(py::module_& module) {
  bind_real_funcs(module);
  bind_replays(module);
}

}  // namespace taichi_like::python
