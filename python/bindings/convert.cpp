#include "python/bindings/convert.h"

#include <fmt/format.h>

#include <cmath>

#include "taichi_like/lang/errors.h"

namespace taichi_like::python {

namespace py = pybind11;

abi::Word to_word(py::handle number, ir::Type type) {
  PyObject* object = number.ptr();
  if (ir::is_integer(type) && PyLong_Check(object)) {
    if (type == ir::Type::U1) return PyObject_IsTrue(object);
    return ir::Constant::of_bits(type, PyLong_AsUnsignedLongLongMask(object)).bits;
  }
  if (ir::is_integer(type) && PyIndex_Check(object)) {
    if (PyObject* index = PyNumber_Index(object)) return to_word(checked(index), type);
    PyErr_Clear();  // every NumPy array has __index__, but it raises for most
  }
  const double value = PyFloat_AsDouble(object);
  if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
  return ir::Constant::of_float(type, value).bits;
}

std::optional<abi::Word> fitting_word(py::handle number, ir::Type type) {
  PyObject* object = number.ptr();
  if (type == ir::Type::U1) return to_word(number, type);
  if (ir::is_integer(type) && PyLong_Check(object)) {
    const bool is_signed = ir::is_signed(type);
    const abi::Word bits =
        is_signed ? PyLong_AsLongLong(object) : PyLong_AsUnsignedLongLong(object);
    if (bits == ~abi::Word{0} && PyErr_Occurred()) {
      PyErr_Clear();
      return std::nullopt;
    }
    const auto kept = ir::Constant::of_bits(type, bits);
    const abi::Word restored = is_signed ? kept.as_int() : kept.bits;
    return restored == bits ? std::optional(kept.bits) : std::nullopt;
  }
  if (ir::is_integer(type) && PyIndex_Check(object)) {
    if (PyObject* index = PyNumber_Index(object)) return fitting_word(checked(index), type);
    PyErr_Clear();
  }
  const double value = PyFloat_AsDouble(object);
  if (value == -1 && PyErr_Occurred()) {
    if (!PyErr_ExceptionMatches(PyExc_OverflowError)) throw py::error_already_set();
    PyErr_Clear();
    return std::nullopt;
  }
  if (ir::is_integer(type)) {
    if (!std::isfinite(value)) return std::nullopt;
    return fitting_word(checked(PyLong_FromDouble(value)), type);
  }
  const auto rounded = ir::Constant::of_float(type, value);
  if (std::isinf(rounded.as_float()) && !std::isinf(value)) return std::nullopt;
  return rounded.bits;
}

py::object from_word(abi::Word word, ir::Type type) {
  const auto constant = ir::Constant::of_bits(type, word);
  if (ir::is_float(type)) return py::float_(constant.as_float());
  return ir::is_signed(type) ? py::int_(constant.as_int()) : py::int_(constant.bits);
}

py::str decode(std::string_view text) {
  return py::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

detail::Shape to_shape(py::handle extents) {
  std::array<std::int64_t, 2> sizes{1, 1};
  std::uint32_t rank = 0;
  for (const py::handle extent : extents) {
    if (rank == 2) detail::type_error("an element has at most two axes");
    if (!PyIndex_Check(extent.ptr())) {
      detail::type_error("the size of a vector or a matrix must be a Python integer");
    }
    const auto size = sizes[rank++] = extent.cast<std::int64_t>();
    if (size < 0 || size > detail::kMostEntries || sizes[0] * sizes[1] > detail::kMostEntries) {
      detail::type_error(
          fmt::format("a vector or a matrix has from 1 to {} entries", detail::kMostEntries));
    }
  }
  return {rank, static_cast<std::uint32_t>(sizes[0]), static_cast<std::uint32_t>(sizes[1])};
}

py::tuple from_shape(detail::Shape shape) {
  if (shape.rank == 0) return py::tuple();
  if (shape.rank == 1) return py::make_tuple(shape.rows);
  return py::make_tuple(shape.rows, shape.columns);
}

}  // namespace taichi_like::python
