#include "python/bindings/sparse.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "python/bindings/expr.h"
#include "taichi_like/core/active_cells.h"
#include "taichi_like/core/context.h"
#include "taichi_like/lang/sparse.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::KernelBuilder;
using detail::Value;
using detail::sparse::Kind;
using Node = detail::SparseNode;
using Index = std::vector<std::int64_t>;

template <typename Result>
auto at_index(Result (*function)(KernelBuilder&, const Node&, std::span<const Value>)) {
  return [function](const Node& node, py::handle index) {
    return function(current_builder(), node, each(index, to_index));
  };
}

using detail::ActiveCells;
using Rows = py::array_t<std::int32_t, py::array::c_style | py::array::forcecast>;

auto with_rows(void (ActiveCells::*change)(std::span<const std::int32_t>)) {
  return [change](ActiveCells& cells, const Rows& rows) {
    const std::span numbers(rows.data(), static_cast<std::size_t>(rows.size()));
    const py::gil_scoped_release release;
    (cells.*change)(numbers);
  };
}

Rows read_rows(ActiveCells& cells, std::int64_t first_slot, py::ssize_t count) {
  Rows rows({count, static_cast<py::ssize_t>(cells.row_size())});
  const std::span numbers(rows.mutable_data(), static_cast<std::size_t>(rows.size()));
  {
    const py::gil_scoped_release release;
    cells.read(first_slot, numbers);
  }
  return rows;
}

}  // namespace

void bind_sparse(py::module_& module) {
  py::class_<ActiveCells>(module, "ActiveCells")
      .def(py::init<Node>())
      .def("slots", &ActiveCells::slots, WithoutGil())
      .def("read", read_rows)
      .def("activate", with_rows(&ActiveCells::activate))
      .def("deactivate", with_rows(&ActiveCells::deactivate));

  py::class_<Node>(module, "SparseNode")
      .def(py::init([](std::shared_ptr<detail::Context> context, std::string origin) {
        const py::gil_scoped_release release;
        return Node{std::make_shared<detail::SparseTree>(std::move(context), std::move(origin))};
      }))
      .def_property_readonly("is_live",
                             [](const Node& node) { return node.tree->context()->is_open(); })
      .def("add",
           [](const Node& node, std::string_view kind, const detail::sparse::Sizes& sizes) {
             const Kind chosen = kind == "pointer"     ? Kind::kPointer
                                 : kind == "bitmasked" ? Kind::kBitmasked
                                                       : Kind::kDense;
             return Node{node.tree, node.tree->add(chosen, node.id, sizes)};
           })
      .def("add_dynamic",
           [](const Node& node, std::uint32_t axis, std::int64_t limit, std::int64_t chunk) {
             return Node{node.tree, node.tree->add_dynamic(node.id, axis, limit, chunk)};
           })
      .def("place",
           [](const Node& node, ir::Type type, detail::Shape element, Index offset,
              std::string name) {
             return node.tree->place(node.id, type, element, std::move(offset), std::move(name));
           })
      .def("deactivate_all", &Node::deactivate_all_now, WithoutGil())
      .def("begin_cells",
           [](const Node& node, const Index& origin, bool serial, std::uint32_t block_size,
              std::uint32_t cpu_threads) {
             return begin_active_cells(current_builder(), node, origin,
                                       {serial, block_size, cpu_threads});
           })
      .def("deactivate_all_in_kernel",
           [](const Node& node) { detail::deactivate_all(current_builder(), node); })
      .def("forbid_activation",
           [](const Node& node) { forbid_activation(current_builder(), node); })
      .def("is_active", at_index(detail::is_active))
      .def("activate", at_index(detail::activate))
      .def("deactivate", at_index(detail::deactivate))
      .def("length", at_index(detail::list_length))
      .def("append", [](const Node& node, py::handle index, py::handle fill) {
        return append(current_builder(), node, each(index, to_index),
                      [&](const Value& slot) { fill(wrap(slot)); });
      });
}

}  // namespace taichi_like::python
