// What the launch path needs in a Python without the GIL. With the GIL, all of it costs nothing.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_like::python {

#ifdef Py_GIL_DISABLED

inline constexpr bool kIsFreeThreaded = true;

// Stands in for the GIL around the tables of specialisations. Like the GIL, it is let go while its
// thread waits, so kernels still compile and run side by side.
class Exclusive {
 public:
  Exclusive() { PyCriticalSection_BeginMutex(&section_, &mutex_); }
  ~Exclusive() { PyCriticalSection_End(&section_); }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;

 private:
  static inline PyMutex mutex_{};
  PyCriticalSection section_;
};

#else

inline constexpr bool kIsFreeThreaded = false;

struct [[maybe_unused]] Exclusive {};

#endif

// A list or a dict whose items may be borrowed, since no other thread can change it meanwhile.
inline pybind11::object stable(PyObject* object) {
  if (kIsFreeThreaded && (PyList_CheckExact(object) || PyDict_CheckExact(object)))
    return pybind11::handle(object).attr("copy")();
  return pybind11::reinterpret_borrow<pybind11::object>(object);
}

}  // namespace taichi_like::python
