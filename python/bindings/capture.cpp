#include "python/bindings/capture.h"

#include <pybind11/stl.h>

#include "python/bindings/convert.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/field.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::Recording;

void raise_pending_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace

void keep_if_capturing(PyObject* array) {
  if (!Recording::current()) return;
  py::module_::import("taichi_like._base.recordings").attr("keep_array")(py::handle(array));
}

void bind_capture(py::module_& module) {
  py::class_<Recording, std::shared_ptr<Recording>>(module, "Recording")
      .def(py::init(&Recording::begin))
      .def("end", &Recording::end, WithoutGil())
      .def(
          "replay",
          [](Recording& self, std::int64_t repeats) {
            self.replay(repeats, raise_pending_signals);
          },
          WithoutGil())
      .def("inspect",
           [](Recording& self, std::int64_t repeats) {
             std::vector<detail::LaunchGroup> groups;
             {
               const ReleasedGil released;
               groups = self.inspect(repeats);
             }
             py::list rows;
             for (const auto& [kernels, fusion, reason] : groups)
               rows.append(py::make_tuple(py::tuple(py::cast(kernels)), fusion, reason));
             return rows;
           })
      .def("discard", &Recording::discard, WithoutGil())
      .def(
          "uses",
          [](const Recording& self, const detail::Field& field) {
            return self.uses(*field.binding().memory);
          },
          WithoutGil());
  module.def("current_recording", &Recording::current);
  module.def("forbid_in_capture", &Recording::forbid);
}

}  // namespace taichi_like::python
