// `Expr`, a run-time value or place in Python. It is a raw CPython type for speed, since the
// translator applies every operator to it.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>
#include <vector>

#include "python/bindings/convert.h"
#include "taichi_like/lang/place.h"

namespace taichi_like::python {

// Sets the kernel that this thread is building. Null ends the build.
void set_current_builder(std::unique_ptr<detail::KernelBuilder> next);
bool is_building();
// Throws unless this thread is building a kernel.
detail::KernelBuilder& current_builder();

// Converts any operand: loads a place, makes a constant of a number, and makes a vector or a matrix
// of a sequence.
detail::Value to_value(pybind11::handle object);
// Like to_value(), but a Python integer is an i32 if it fits and an i64 otherwise.
detail::Value to_index(pybind11::handle object);
// Like to_value(), but Python numbers go straight to `type`, without first rounding to a default.
detail::Value to_exact_value(pybind11::handle object, ir::Type type);
// Applies one of those conversions to each item of an iterable.
std::vector<detail::Value> each(pybind11::handle objects,
                                detail::Value (*conversion)(pybind11::handle));
bool is_place(pybind11::handle object);
// Throws unless the object can be assigned to.
const detail::Place& to_place(pybind11::handle object);

// Forces a run-time value to be rounded, so that it is not fused into an fma. Returns a place, or
// any other object, unchanged.
pybind11::object rounded(pybind11::handle object);

pybind11::object wrap(detail::Value value);
pybind11::object wrap(detail::Place place);
// For a variable that outlives the region in which it is made.
pybind11::object wrap_unscoped(detail::Place place);

// Adds the type to the module.
void bind_expr(pybind11::module_& module);

}  // namespace taichi_like::python

namespace pybind11::detail {

template <>
struct type_caster<taichi_like::detail::Value> {
  PYBIND11_TYPE_CASTER(taichi_like::detail::Value, const_name("Expr"));

  bool load(handle source, bool /*convert*/) {
    value = taichi_like::python::to_value(source);
    return true;
  }
  static handle cast(taichi_like::detail::Value result, return_value_policy /*policy*/,
                     handle /*parent*/) {
    return taichi_like::python::wrap(std::move(result)).release();
  }
};

}  // namespace pybind11::detail
