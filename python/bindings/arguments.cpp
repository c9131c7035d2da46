#include "python/bindings/arguments.h"

#include <pybind11/gil_safe_call_once.h>
#include <pybind11/numpy.h>

#include <bit>
#include <cmath>
#include <utility>

#include "python/bindings/attribute_names.h"
#include "python/bindings/capture.h"
#include "python/bindings/convert.h"
#include "python/bindings/free_threading.h"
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

// Stops infinite recursion on a container that holds itself.
class RecursionGuard {
 public:
  RecursionGuard() {
    if (Py_EnterRecursiveCall(" in a template argument")) throw py::error_already_set();
  }
  ~RecursionGuard() { Py_LeaveRecursiveCall(); }
  RecursionGuard(const RecursionGuard&) = delete;
  RecursionGuard& operator=(const RecursionGuard&) = delete;
};

// NumPy's -0 equals its 0, but a kernel can tell them apart.
bool is_negative_numpy_float(PyObject* argument) {
  if (!PyObject_CheckBuffer(argument)) return false;  // avoids importing NumPy for most values
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::object> floating;
  floating.call_once_and_store_result([] { return py::module_::import("numpy").attr("floating"); });
  return py::isinstance(argument, floating.get_stored()) &&
         std::signbit(PyFloat_AsDouble(argument));
}

bool add_by_value(Key& key, PyObject* argument, py::handle numbering) {
  const py::tuple typed = py::make_tuple(py::type::handle_of(argument), py::handle(argument),
                                         is_negative_numpy_float(argument));
  static std::size_t numbers_used = 0;  // guarded by an Exclusive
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

ArrayKind kind_of(Type type, detail::Shape element, std::span<const std::int64_t> shape) {
  const bool is_large = std::ranges::any_of(
      shape, [](std::int64_t extent) { return !std::in_range<std::int32_t>(extent); });
  return {type, static_cast<std::uint32_t>(shape.size()), element, is_large};
}

ArrayKind kind_of(const detail::Field& field) {
  return kind_of(field.layout().type, field.element(), field.layout().shape);
}

bool is_plain_number(PyObject* object, Type type) {
  return PyLong_Check(object) || (PyFloat_Check(object) && ir::is_float(type));
}

// The items of a list or a tuple of this size. Empty for any other object.
std::span<PyObject*> items_of(PyObject* object, std::uint32_t size) {
  const bool is_sequence = PyList_CheckExact(object) || PyTuple_CheckExact(object);
  if (!is_sequence || PySequence_Fast_GET_SIZE(object) != size) return {};
  return {PySequence_Fast_ITEMS(object), size};
}

// Converts a Matrix or a small NumPy array to nested lists. Returns any other object unchanged.
py::object as_lists(PyObject* argument) {
  auto object = py::reinterpret_borrow<py::object>(argument);
  if (PyList_Check(argument) || PyTuple_Check(argument)) return stable(argument);
  const AttributeNames& names = attribute_names();
  if (!py::isinstance<py::array>(object)) object = py::getattr(object, names.entries, object);
  if (!py::isinstance<py::array>(object) || object.cast<py::array>().size() > kMostQuickEntries) {
    return object;
  }
  return checked(PyObject_CallMethodNoArgs(object.ptr(), names.tolist));
}

}  // namespace

bool add_numbers(Words& words, PyObject* argument, Type type, detail::Shape shape) {
  if (shape.is_scalar()) {
    if (!is_plain_number(argument, type)) return false;
    const std::optional<abi::Word> word = fitting_word(argument, type);
    if (word) words.add() = *word;
    return word.has_value();
  }
  const py::object lists = as_lists(argument);
  ShortList<abi::Word, kMostQuickEntries> numbers;
  for (PyObject*& row : items_of(lists.ptr(), shape.rows)) {
    const py::object entries = stable(row);
    for (PyObject* entry :
         shape.rank == 2 ? items_of(entries.ptr(), shape.columns) : std::span(&row, 1)) {
      if (!is_plain_number(entry, type)) return false;
      if (const auto word = fitting_word(entry, type)) numbers.add() = *word;
    }
  }
  if (numbers.size() != shape.size()) return false;
  for (const abi::Word word : numbers.span()) words.add() = word;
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
    add(key, Tag::kIdentity, reinterpret_cast<std::uintptr_t>(Py_TYPE(argument)));
    if (identities) identities->push_back(py::type::of(py::handle(argument)));
    for (const py::handle item : py::handle(argument)) {
      add_template(key, item.ptr(), numbering, identities);
    }
    return;
  } else if (PyDict_CheckExact(argument)) {
    const RecursionGuard guard;
    add(key, Tag::kDict, PyDict_GET_SIZE(argument));
    for (const auto [name, item] : py::dict(stable(argument))) {
      add_template(key, name.ptr(), numbering, identities);
      add_template(key, item.ptr(), numbering, identities);
    }
    return;
  }
  // The numbering keeps its values alive, so it never takes a container, which could hold a field.
  const bool is_value = !PyType_SUPPORTS_WEAKREFS(Py_TYPE(argument)) && !PyObject_IS_GC(argument);
  if (is_value && add_by_value(key, argument, numbering)) return;
  if (!identities) return add(key, Tag::kIdentity, reinterpret_cast<std::uintptr_t>(argument));
  add(key, Tag::kIdentity, reinterpret_cast<std::uintptr_t>(Py_TYPE(argument)));
  identities->push_back(py::reinterpret_borrow<py::object>(argument));
}

void add_array(Key& key, const ArrayKind& kind) {
  key.add() = static_cast<std::uint64_t>(kind.type) | kind.rank << 8 | kind.element.rank << 16 |
              kind.is_large << 24;
  key.add() = kind.element.rows | std::uint64_t{kind.element.columns} << 32;
}

const char* describe_memory(const StridedMemory& memory, std::uint32_t element_rank,
                            detail::ArrayView& view, ArrayKind& kind) {
  const auto& [data, type, shape, strides] = memory;
  if (type == Type::Void) return "dtype";
  if (shape.size() < element_rank || shape.size() > element_rank + detail::kMaxRank) return "axes";
  const auto rank = static_cast<std::uint32_t>(shape.size() - element_rank);
  const auto size = static_cast<std::size_t>(ir::byte_size(type));
  auto misalignment = reinterpret_cast<std::uintptr_t>(data);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) misalignment |= strides[axis];
  }
  if (misalignment & (size - 1)) return "alignment";

  const int shift = std::countr_zero(size);
  view.data = data;
  view.on_host = true;
  view.padded = false;
  view.owner = nullptr;
  for (std::uint32_t axis = 0; axis < rank; ++axis) {
    view.shape[axis] = shape[axis];
    view.strides[axis] = strides[axis] >> shift;
  }
  view.row_stride = element_rank > 0 ? strides[rank] >> shift : 1;
  view.column_stride = element_rank > 1 ? strides[rank + 1] >> shift : 1;
  const auto extent = [&](std::uint32_t axis) {
    const std::int64_t length = axis < element_rank ? memory.shape[rank + axis] : 1;
    return static_cast<std::uint32_t>(std::min<std::int64_t>(length, UINT32_MAX));
  };
  kind = kind_of(type, {element_rank, extent(0), extent(1)}, shape.first(rank));
  return nullptr;
}

bool describe_ndarray(PyObject* argument, detail::ArrayView& view, ArrayKind& kind) {
  const detail::Field* field = storage_of_ndarray(argument);
  if (field == nullptr) return false;
  field->view(view);
  kind = kind_of(*field);
  return true;
}

bool is_ndarray_of(PyObject* argument, const ArrayKind& kind) {
  const detail::Field* field = storage_of_ndarray(argument);
  return field != nullptr && kind_of(*field) == kind;
}

bool is_numpy_array(PyObject* argument) { return py::isinstance<py::array>(argument); }

const char* describe_numpy_array(PyObject* argument, std::uint32_t element_rank,
                                 detail::ArrayView& view, ArrayKind& kind, bool& is_read_only) {
  const auto array = py::reinterpret_borrow<py::array>(argument);
  const py::dtype dtype = array.dtype();
  if (dtype.byteorder() == '>') return "byte order";
  is_read_only = !array.writeable();
  keep_if_capturing(argument);
  const auto axes = static_cast<std::size_t>(array.ndim());
  return describe_memory({const_cast<void*>(array.data()),
                          type_of(dtype.kind(), dtype.itemsize()),
                          {array.shape(), axes},
                          {array.strides(), axes}},
                         element_rank, view, kind);
}

}  // namespace taichi_like::python
