// The names of the attributes that launches look up.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

// Interned, so that a lookup makes no string, and a missing attribute costs no exception.
struct AttributeNames {
  PyObject* entries = PyUnicode_InternFromString("entries");
  PyObject* grad = PyUnicode_InternFromString("grad");
  PyObject* is_leaf = PyUnicode_InternFromString("is_leaf");
  PyObject* is_neg = PyUnicode_InternFromString("is_neg");
  PyObject* qd_stream = PyUnicode_InternFromString("qd_stream");
  PyObject* requires_grad = PyUnicode_InternFromString("requires_grad");
  PyObject* tolist = PyUnicode_InternFromString("tolist");
};

// Needs the GIL.
inline const AttributeNames& attribute_names() {
  static const AttributeNames names;
  return names;
}

}  // namespace taichi_like::python
