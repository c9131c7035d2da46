// The memory of fields and ndarrays, lent to other libraries.
#pragma once

#include <pybind11/pybind11.h>

#include <optional>
#include <span>

#include "taichi_like/core/kernel.h"

namespace taichi_like::python {

void bind_views(pybind11::module_& module);

struct Overlap {
  std::size_t array;
  std::string field;
};

// Finds an array that is a view of one of the kernel's own fields, where the kernel writes either.
// The compiler assumes that the two do not alias, so such a launch must be refused.
std::optional<Overlap> find_view_of_own_field(const detail::Kernel& kernel,
                                              std::span<const detail::ArrayView> arrays);

}  // namespace taichi_like::python
