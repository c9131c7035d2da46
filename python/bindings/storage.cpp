#include "python/bindings/storage.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <utility>

#include "codegen/errors.h"
#include "python/bindings/convert.h"
#include "taichi_like/core/context.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::Field;
using Index = std::vector<std::int64_t>;

// Lets a launch reach an ndarray's storage without looking anything up.
struct ArrayBase {
  PyObject head;
  std::shared_ptr<Field> storage;
};

PyTypeObject* array_base_type = nullptr;

PyObject* new_array(PyTypeObject* type, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  PyObject* self = type->tp_alloc(type, 0);
  if (self) std::construct_at(&reinterpret_cast<ArrayBase*>(self)->storage);
  return self;
}

int init_array(PyObject* self, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* result = guarded([&] {
    auto& storage = reinterpret_cast<ArrayBase*>(self)->storage;
    codegen::ensure(!storage, "an ndarray keeps its first storage");
    storage = py::reinterpret_borrow<py::tuple>(arguments)[0].cast<std::shared_ptr<Field>>();
    return py::none();
  });
  Py_XDECREF(result);
  return result ? 0 : -1;
}

void destroy_array(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  std::destroy_at(&reinterpret_cast<ArrayBase*>(self)->storage);
  type->tp_free(self);
  Py_DECREF(type);
}

std::vector<abi::Word> to_words(const Field& field, py::handle numbers) {
  std::vector<abi::Word> words;
  for (const py::handle number : numbers) words.push_back(to_word(number, field.layout().type));
  return words;
}

void require_packed(const Field& field, const py::array& array) {
  codegen::ensure((array.flags() & py::array::c_style) &&
                      static_cast<std::size_t>(array.nbytes()) == field.packed_bytes(),
                  "a bulk copy needs a packed array of the field's size");
}

using Corners = py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>;

Field::Boxes boxes_of(const Field& field, const Corners& corners, const Index& extents,
                      const py::array& data) {
  const std::size_t rank = field.layout().rank;
  codegen::ensure(
      corners.ndim() == 2 && std::cmp_equal(corners.shape(1), rank) && extents.size() == rank,
      "boxes need a corner and an extent for each axis");
  std::int64_t bytes =
      corners.shape(0) * field.element().size() * ir::byte_size(field.layout().type);
  for (const std::int64_t extent : extents) bytes *= extent;
  codegen::ensure((data.flags() & py::array::c_style) && data.nbytes() == bytes,
                  "a bulk copy needs a packed array of the boxes' size");
  return {{corners.data(), static_cast<std::size_t>(corners.size())}, extents, corners.shape(0)};
}

// Releases the GIL if the access may block: on a GPU, a launch, or a tape.
template <typename Access>
void access_element(const Field& field, Access&& access) {
  const detail::Context& context = *field.context();
  if (context.cpu() && !field.is_indirect() && !context.is_differentiating()) return access();
  const ReleasedGil release;
  access();
}

}  // namespace

Field* storage_of_ndarray(PyObject* object) {
  if (!PyObject_TypeCheck(object, array_base_type)) return nullptr;
  return reinterpret_cast<ArrayBase*>(object)->storage.get();
}

void bind_storage(py::module_& module) {
  module.attr("max_rank") = detail::kMaxRank;
  module.attr("max_entries") = detail::kMostEntries;
  module.def("first_misfit", [](py::handle numbers, ir::Type type) -> py::object {
    for (const py::handle number : numbers) {
      if (!fitting_word(number, type)) return py::reinterpret_borrow<py::object>(number);
    }
    return py::none();
  });
  py::class_<Field, std::shared_ptr<Field>>(module, "Storage")
      .def(py::init([](std::shared_ptr<detail::Context> context, ir::Type type, Index shape,
                       detail::Shape element, Index offset, const std::vector<std::uint32_t>& order,
                       bool entries_apart, std::string origin) {
        const ReleasedGil release;
        ir::Buffer layout = ordered_layout(type, std::move(shape), element, order, entries_apart);
        layout.origin = std::move(offset);
        return std::make_shared<Field>(std::move(context), std::move(layout), element,
                                       std::move(origin));
      }))
      .def_property_readonly("address", &Field::address)
      .def_property_readonly("nbytes", &Field::packed_bytes)
      .def("read",
           [](const Field& field, const Index& index) {
             std::vector<abi::Word> words(field.element().size());
             access_element(field, [&] { field.read(index, 0, words); });
             py::list numbers;
             for (const abi::Word word : words)
               numbers.append(from_word(word, field.layout().type));
             return numbers;
           })
      .def("write",
           [](Field& field, const Index& index, std::uint32_t first, py::handle numbers) {
             const auto words = to_words(field, numbers);
             access_element(field, [&] { field.write(index, first, words); });
           })
      .def("fill",
           [](Field& field, py::handle numbers) {
             const auto words = to_words(field, numbers);
             const ReleasedGil release;
             field.fill(words);
           })
      .def("copy_to_host",
           [](Field& field, py::array target) {
             require_packed(field, target);
             void* data = target.mutable_data();
             const ReleasedGil release;
             field.copy_to_host(data);
           })
      .def("copy_from_host",
           [](Field& field, const py::array& source) {
             require_packed(field, source);
             const ReleasedGil release;
             field.copy_from_host(source.data());
           })
      .def("copy_boxes_to_host",
           [](Field& field, const Corners& corners, const Index& extents, py::array target) {
             const Field::Boxes boxes = boxes_of(field, corners, extents, target);
             void* data = target.mutable_data();
             const ReleasedGil release;
             field.copy_boxes_to_host(boxes, data);
           })
      .def("copy_boxes_from_host",
           [](Field& field, const Corners& corners, const Index& extents, const py::array& source) {
             const Field::Boxes boxes = boxes_of(field, corners, extents, source);
             const ReleasedGil release;
             field.copy_boxes_from_host(boxes, source.data());
           })
      .def("activate_for", &Field::activate_for, WithoutGil())
      .def("copy_from", &Field::copy_from, WithoutGil());

  std::array slots{PyType_Slot{Py_tp_new, reinterpret_cast<void*>(new_array)},
                   PyType_Slot{Py_tp_init, reinterpret_cast<void*>(init_array)},
                   PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(destroy_array)},
                   PyType_Slot{0, nullptr}};
  PyType_Spec spec{"taichi_like._core.ArrayBase", sizeof(ArrayBase), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  const py::object type = checked(PyType_FromSpec(&spec));
  array_base_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  module.attr("ArrayBase") = type;
}

}  // namespace taichi_like::python
