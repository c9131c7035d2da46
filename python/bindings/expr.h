// `Expr`, a run-time value or place in Python: a raw CPython type, as each operator meets it.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>
#include <vector>

#include "python/bindings/convert.h"
#include "taichi_like/lang/place.h"

namespace taichi_like::python {

// Makes `next` the kernel that this thread builds; null ends the building.
void set_current_builder(std::unique_ptr<detail::KernelBuilder> next);
bool is_building();
// Throws unless this thread is building a kernel.
detail::KernelBuilder& current_builder();

// Loads a place, and makes constants of numbers, and vectors and matrices of sequences.
detail::Value to_value(pybind11::handle object);
// The same, but a Python integer is an i32 if it fits and an i64 otherwise.
detail::Value to_index(pybind11::handle object);
// The same, but Python numbers go straight to `type`, without rounding to a default type first.
detail::Value to_exact_value(pybind11::handle object, ir::Type type);
// One of those conversions, of each item of an iterable.
std::vector<detail::Value> each(pybind11::handle objects,
                                detail::Value (*conversion)(pybind11::handle));
bool is_place(pybind11::handle object);
// Throws unless the object can be assigned to.
const detail::Place& to_place(pybind11::handle object);

// A run-time value that nothing fuses with; a place, or any other object, as it is.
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
