// Conversions of Python's numbers, shapes and text, and helpers for its C API.
#pragma once

#include <pybind11/pybind11.h>

#include <optional>
#include <string_view>

#include "python/bindings/released_gil.h"
#include "runtime/launch_abi.h"
#include "taichi_like/lang/value.h"

namespace taichi_like::python {

// Converts any Python or NumPy number. Integers wrap; a float is truncated for an integer type.
abi::Word to_word(pybind11::handle number, ir::Type type);
// Like to_word(), but returns nothing if an integer type cannot hold the integer part, or a finite
// number would become infinite. Any number fits a u1.
std::optional<abi::Word> fitting_word(pybind11::handle number, ir::Type type);
// Returns a Python int or float.
pybind11::object from_word(abi::Word word, ir::Type type);

// Decodes UTF-8, replacing invalid bytes, which a kernel's output or a file's name may contain.
pybind11::str decode(std::string_view text);

// A shape from a tuple of up to two extents, and back.
detail::Shape to_shape(pybind11::handle extents);
pybind11::tuple from_shape(detail::Shape shape);

using WithoutGil = pybind11::call_guard<ReleasedGil>;

// Runs the body of a raw CPython slot. Returns its object, or null with the exception set.
template <typename Body>
PyObject* guarded(Body&& body) noexcept {
  try {
    return body().release().ptr();
  } catch (pybind11::error_already_set& error) {
    error.restore();
  } catch (...) {
    pybind11::detail::try_translate_exceptions();
  }
  return nullptr;
}

// Takes a new reference from a C API call, and throws if the call failed.
inline pybind11::object checked(PyObject* result) {
  if (!result) throw pybind11::error_already_set();
  return pybind11::reinterpret_steal<pybind11::object>(result);
}

}  // namespace taichi_like::python

namespace pybind11::detail {

// An ir::Type is passed as the number of its enumerator.
template <>
struct type_caster<taichi_like::ir::Type> {
  using Type = taichi_like::ir::Type;
  PYBIND11_TYPE_CASTER(Type, const_name("int"));

  bool load(handle source, bool /*convert*/) {
    if (!PyLong_Check(source.ptr())) return false;
    const auto code = PyLong_AsLong(source.ptr());
    value = static_cast<Type>(code);
    return code >= static_cast<int>(Type::U1) && code <= static_cast<int>(Type::F64);
  }
  static handle cast(Type type, return_value_policy /*policy*/, handle /*parent*/) {
    return PyLong_FromLong(static_cast<int>(type));
  }
};

template <>
struct type_caster<taichi_like::detail::Shape> {
  PYBIND11_TYPE_CASTER(taichi_like::detail::Shape, const_name("tuple[int, ...]"));

  bool load(handle source, bool /*convert*/) {
    value = taichi_like::python::to_shape(source);
    return true;
  }
  static handle cast(taichi_like::detail::Shape shape, return_value_policy /*policy*/,
                     handle /*parent*/) {
    return taichi_like::python::from_shape(shape).release();
  }
};

}  // namespace pybind11::detail
