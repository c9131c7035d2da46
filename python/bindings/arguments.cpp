#include "python/bindings/arguments.h"

#include <pybind11/numpy.h>

#include <bit>
#include <utility>

#include "python/bindings/capture.h"
#include "python/bindings/convert.h"
#include "python/bindings/storage.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using ir::Type;

constexpr int kMostQuickEntries = 16;

enum class Tag : std::uint8_t { kInteger, kBool, kFloat, kSequence, kDict, kValue, kIdentity };

void add(Key& key, Tag tag, std::uint64_t word) {
  key.add() = static_cast<std::uint64_t>(tag);
  key.add() = word;
}

// Stops a container that holds itself.
class RecursionGuard {
 public:
  RecursionGuard() {
    if (Py_EnterRecursiveCall(" in a template argument")) throw py::error_already_set();
  }
  ~RecursionGuard() { Py_LeaveRecursiveCall(); }
  RecursionGuard(const RecursionGuard&) = delete;
  RecursionGuard& operator=(const RecursionGuard&) = delete;
};

bool add_by_value(Key& key, PyObject* argument, py::handle numbering) {
  const py::tuple typed = py::make_tuple(py::type::handle_of(argument), py::handle(argument));
  static std::size_t numbers_used = 0;  // guarded by the GIL
  const py::int_ next(numbers_used++);
  PyObject* number = PyDict_SetDefault(numbering.ptr(), typed.ptr(), next.ptr());
  if (number) {
    add(key, Tag::kValue, PyLong_AsSize_t(number));
  } else {
    PyErr_Clear();  // not hashable
  }
  return number != nullptr;
}

Type type_of(char kind, py::ssize_t bytes) {
  if (kind == 'b') return Type::U1;
  if (bytes > 8 || !std::has_single_bit(static_cast<std::size_t>(bytes))) return Type::Void;
  const int step = std::countr_zero(static_cast<std::size_t>(bytes));
  if (kind == 'i') return static_cast<Type>(static_cast<int>(Type::I8) + step);
  if (kind == 'u') return static_cast<Type>(static_cast<int>(Type::U8) + step);
  if (kind == 'f' && step > 0) return static_cast<Type>(static_cast<int>(Type::F16) + step - 1);
  return Type::Void;
}

void add_array_kind(Key& key, Type type, std::uint32_t rank, detail::Shape element,
                    const detail::ArrayView& view) {
  bool is_large = false;
  for (std::uint32_t axis = 0; axis < rank; ++axis) {
    is_large |= !std::in_range<std::int32_t>(view.shape[axis]);
  }
  key.add() = static_cast<std::uint64_t>(type) | rank << 8 | element.rank << 16 | is_large << 24;
  key.add() = element.rows | std::uint64_t{element.columns} << 32;
}

bool is_plain_number(PyObject* object, Type type) {
  return PyLong_Check(object) || (PyFloat_Check(object) && ir::is_float(type));
}

// The items of a list or a tuple of this size; nothing for any other object.
std::span<PyObject*> items_of(PyObject* object, std::uint32_t size) {
  const bool is_sequence = PyList_CheckExact(object) || PyTuple_CheckExact(object);
  if (!is_sequence || PySequence_Fast_GET_SIZE(object) != size) return {};
  return {PySequence_Fast_ITEMS(object), size};
}

// The entries of a Matrix or a NumPy array as lists; any other object as it is.
py::object as_lists(PyObject* argument) {
  static PyObject* const kEntries = PyUnicode_InternFromString("entries");
  static PyObject* const kToList = PyUnicode_InternFromString("tolist");
  auto object = py::reinterpret_borrow<py::object>(argument);
  if (PyList_Check(argument) || PyTuple_Check(argument)) return object;
  if (!py::isinstance<py::array>(object)) object = py::getattr(object, kEntries, object);
  if (!py::isinstance<py::array>(object) || object.cast<py::array>().size() > kMostQuickEntries) {
    return object;
  }
  return checked(PyObject_CallMethodNoArgs(object.ptr(), kToList));
}

}  // namespace

bool add_numbers(Words& words, PyObject* argument, Type type, detail::Shape shape) {
  if (shape.is_scalar()) {
    if (!is_plain_number(argument, type)) return false;
    words.add() = to_word(argument, type);
    return true;
  }
  const py::object lists = as_lists(argument);
  ShortList<PyObject*, kMostQuickEntries> numbers;
  for (PyObject*& row : items_of(lists.ptr(), shape.rows)) {
    for (PyObject* entry : shape.rank == 2 ? items_of(row, shape.columns) : std::span(&row, 1)) {
      if (is_plain_number(entry, type)) numbers.add() = entry;
    }
  }
  if (numbers.size() != shape.size()) return false;
  for (PyObject* number : numbers.span()) words.add() = to_word(number, type);
  return true;
}

void add_template(Key& key, PyObject* argument, py::handle numbering, Identities* identities) {
  if (PyBool_Check(argument)) return add(key, Tag::kBool, argument == Py_True);
  if (PyLong_CheckExact(argument)) {
    int overflow = 0;
    const auto value = PyLong_AsLongLongAndOverflow(argument, &overflow);
    if (!overflow) return add(key, Tag::kInteger, value);
  } else if (PyFloat_Check(argument)) {
    return add(key, Tag::kFloat, std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(argument)));
  } else if (PyTuple_Check(argument) || PyList_CheckExact(argument)) {
    const RecursionGuard guard;
    add(key, Tag::kSequence, PySequence_Fast_GET_SIZE(argument));
    add_template(key, reinterpret_cast<PyObject*>(Py_TYPE(argument)), numbering, identities);
    for (const py::handle item : py::handle(argument)) {
      add_template(key, item.ptr(), numbering, identities);
    }
    return;
  } else if (PyDict_CheckExact(argument)) {
    const RecursionGuard guard;
    add(key, Tag::kDict, PyDict_GET_SIZE(argument));
    for (const auto [name, item] : py::reinterpret_borrow<py::dict>(argument)) {
      add_template(key, name.ptr(), numbering, identities);
      add_template(key, item.ptr(), numbering, identities);
    }
    return;
  }
  if (!PyType_SUPPORTS_WEAKREFS(Py_TYPE(argument)) && add_by_value(key, argument, numbering))
    return;
  add(key, Tag::kIdentity, reinterpret_cast<std::uintptr_t>(argument));
  if (identities) identities->emplace_back(argument);
}

bool add_array(Key& key, PyObject* argument, std::uint32_t element_rank, detail::ArrayView& view,
               bool& is_read_only) {
  if (const detail::Field* field = storage_of_ndarray(argument)) {
    field->view(view);
    add_array_kind(key, field->layout().type, field->layout().rank, field->element(), view);
    is_read_only = false;
    return true;
  }
  if (!py::isinstance<py::array>(argument)) return false;
  const auto array = py::reinterpret_borrow<py::array>(argument);
  const py::dtype dtype = array.dtype();
  const py::ssize_t size = dtype.itemsize();
  const Type type = type_of(dtype.kind(), size);
  const py::ssize_t rank = array.ndim() - element_rank;
  if (type == Type::Void || dtype.byteorder() == '>' || rank < 0 ||
      std::cmp_greater(rank, detail::kMaxRank)) {
    return false;
  }
  const py::ssize_t* shape = array.shape();
  const py::ssize_t* strides = array.strides();
  auto misalignment = reinterpret_cast<std::uintptr_t>(array.data());
  for (py::ssize_t axis = 0; axis < array.ndim(); ++axis) {
    if (shape[axis] > 1) misalignment |= strides[axis];
  }
  if (misalignment & (size - 1)) return false;

  const int shift = std::countr_zero(static_cast<std::size_t>(size));
  view.data = const_cast<void*>(array.data());
  view.on_host = true;
  view.padded = false;
  view.owner = nullptr;
  keep_if_capturing(argument);
  for (py::ssize_t axis = 0; axis < rank; ++axis) {
    view.shape[axis] = shape[axis];
    view.strides[axis] = strides[axis] >> shift;
  }
  view.row_stride = element_rank > 0 ? strides[rank] >> shift : 1;
  view.column_stride = element_rank > 1 ? strides[rank + 1] >> shift : 1;
  const auto extent = [&](std::uint32_t axis) {
    const py::ssize_t length = axis < element_rank ? shape[rank + axis] : 1;
    return static_cast<std::uint32_t>(std::min<py::ssize_t>(length, UINT32_MAX));
  };
  add_array_kind(key, type, rank, {element_rank, extent(0), extent(1)}, view);
  is_read_only = !array.writeable();
  return true;
}

bool are_alike(PyObject* array, PyObject* other, std::uint32_t element_rank,
               detail::ArrayView& view) {
  Key wanted;
  Key given;
  detail::ArrayView model;
  model.shape.fill(0);
  view.shape.fill(0);
  bool is_read_only = false;
  return add_array(wanted, array, element_rank, model, is_read_only) &&
         add_array(given, other, element_rank, view, is_read_only) && !is_read_only &&
         std::ranges::equal(wanted.span(), given.span()) && model.shape == view.shape;
}

}  // namespace taichi_like::python
