// Lists and their memory, scans, sorts and the hash grid.
#include <pybind11/functional.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "python/bindings/arguments.h"
#include "python/bindings/library.h"
#include "taichi_like/core/context.h"
#include "taichi_like/library/algorithms/hash_grid.h"
#include "taichi_like/library/algorithms/particles.h"
#include "taichi_like/library/algorithms/scan.h"
#include "taichi_like/library/algorithms/sort.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using namespace detail::library;
using detail::Value;

std::optional<Items> items_of_array(const py::array& array) {
  Items items;
  ArrayKind kind{};
  bool is_read_only = false;
  if (describe_numpy_array(array.ptr(), 0, items.view, kind, is_read_only)) return std::nullopt;
  items.type = kind.type;
  items.rank = kind.rank;
  return items;
}

void bind_items(py::module_& module) {
  py::class_<Library, std::shared_ptr<Library>>(module, "Library")
      .def(py::init<std::shared_ptr<detail::Context>>());
  py::class_<Items>(module, "Items")
      .def_static("of_storage",
                  [](const std::shared_ptr<detail::Field>& field) {
                    field->require_live();
                    return Items::can_view(*field) ? std::optional(Items::of(field)) : std::nullopt;
                  })
      .def_static("of_array", items_of_array)
      .def("first", &Items::first)
      .def("as_vectors", &Items::as_vectors);
  py::class_<Nest>(module, "Nest")
      .def_readonly("outermost", &Nest::outermost)
      .def_readonly("innermost", &Nest::innermost)
      .def_property_readonly("index", [](const Nest& nest) { return nest.index; })
      .def("close", [](const Nest& nest) { nest.close(current_builder()); });
}

void bind_digit_pass(py::module_& module) {
  const auto make = [](const py::function& key, const detail::Grid& starts, const Value& length,
                       const Value& chunks, const Value& shift, int bits) {
    const auto key_at = [key](const Expr& i) { return Expr(to_value(key(i.value()))); };
    return DigitPass{key_at, Array(starts), length, chunks, shift, bits};
  };
  const auto move = [](const DigitPass& pass, const py::function& put) {
    pass.move([&](const Expr& place, const Expr& key, const Expr& source) {
      put(place.value(), key.value(), source.value());
    });
  };
  py::class_<DigitPass>(module, "DigitPass")
      .def(py::init(make))
      .def("count", &DigitPass::count, Writes())
      .def("move", move, Writes());
}

}  // namespace

void bind_algorithms(py::module_& module) {
  bind_items(module);
  bind_digit_pass(module);
  module.attr("scan_threads") = kThreads;
  module.attr("sort_tile") = kSortTile;
  module.attr("fewest_in_cpu_chunk") = kFewestInCpuChunk;
  module.def("is_worth_threads", is_worth_threads);
  module.def("prefix_sum", prefix_sum, WithoutGil());
  module.def("sort", sort, WithoutGil());
  module.def("sort_by_low_bits", sort_by_low_bits, WithoutGil());
  module.def("sort_by_cell", sort_by_cell, WithoutGil());

  const auto query = [](const HashGrid& grid, py::handle centre, py::handle radius) {
    return grid.query(to_exact_value(centre, grid.real()), to_exact_value(radius, grid.real()));
  };
  py::class_<HashGrid>(module, "HashGrid")
      .def(py::init<std::shared_ptr<Library>, const Allocate&, std::int64_t, double, int, Type>())
      .def("build", &HashGrid::build, WithoutGil())
      .def("query", query, Writes());
}

}  // namespace taichi_like::python
