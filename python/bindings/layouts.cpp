#include "python/bindings/layouts.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "python/bindings/expr.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/layout/active_cells.h"
#include "taichi_like/core/layout/layout_node.h"
#include "taichi_like/core/layout/packed_words.h"
#include "taichi_like/lang/sparse.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::KernelBuilder;
using detail::LayoutNode;
using detail::Value;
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
    const ReleasedGil release;
    (cells.*change)(numbers);
  };
}

Rows read_rows(ActiveCells& cells, std::int64_t first_slot, py::ssize_t count) {
  Rows rows({count, static_cast<py::ssize_t>(cells.row_size())});
  const std::span numbers(rows.mutable_data(), static_cast<std::size_t>(rows.size()));
  {
    const ReleasedGil release;
    cells.read(first_slot, numbers);
  }
  return rows;
}

// A field that has been placed in a layout. Its memory is allocated on the first call.
struct Placement {
  std::function<std::shared_ptr<detail::Field>()> allocate;
};

void bind_tree(py::module_& module) {
  using Kind = LayoutNode::Kind;
  py::class_<Placement>(module, "Placement")
      .def("__call__", [](const Placement& self) { return self.allocate(); }, WithoutGil());
  py::class_<LayoutNode, LayoutNode::Pointer>(module, "LayoutNode")
      .def(py::init(&LayoutNode::root))
      .def(
          "add",
          [](LayoutNode& node, const std::string& kind, const detail::sparse::Sizes& sizes,
             std::int64_t chunk, std::shared_ptr<detail::Context> context, std::string origin) {
            const Kind chosen = kind == "pointer"     ? Kind::kPointer
                                : kind == "bitmasked" ? Kind::kBitmasked
                                : kind == "dynamic"   ? Kind::kDynamic
                                                      : Kind::kDense;
            return node.add(chosen, sizes, chunk, {std::move(context), std::move(origin)});
          },
          WithoutGil())
      .def(
          "place",
          [](LayoutNode& node, ir::Type type, detail::Shape element, Index offset, std::string name,
             std::shared_ptr<detail::Context> context, std::string origin, bool is_apart) {
            return Placement{node.place({type, element, std::move(offset), std::move(name)},
                                        {std::move(context), std::move(origin)}, is_apart)};
          },
          WithoutGil())
      .def("extents", &LayoutNode::extents)
      .def("sparse",
           [](const LayoutNode& node) {
             const auto [tree, id] = node.pooled();
             return tree ? std::optional(Node{tree, id}) : std::nullopt;
           })
      .def("release", &LayoutNode::release);
}

void bind_quantised_fields(py::module_& module) {
  using detail::PackedWords;
  using detail::quant::Member;
  py::class_<Member>(module, "QuantMember")
      .def(py::init([](const std::string& kind, ir::Type compute, bool is_signed,
                       std::uint32_t start, std::uint32_t bits, std::uint32_t exponent_start,
                       std::uint32_t exponent_bits, double scale) {
        using detail::quant::Kind;
        const Kind chosen = kind == "int"     ? Kind::kInteger
                            : kind == "fixed" ? Kind::kFixed
                                              : Kind::kFloat;
        return Member{chosen, compute,        is_signed,     start,
                      bits,   exponent_start, exponent_bits, scale};
      }));
  py::class_<PackedWords, std::shared_ptr<PackedWords>>(module, "PackedWords")
      .def(py::init([](LayoutNode::Pointer cells, ir::Type type, std::vector<Member> members,
                       std::uint32_t period, Index offset, std::string name,
                       std::shared_ptr<detail::Context> context, std::string origin) {
        const ReleasedGil release;
        return std::make_shared<PackedWords>(
            std::move(cells), detail::FieldForm{type, {}, std::move(offset), std::move(name)},
            std::move(members), period, detail::LayoutSite{std::move(context), std::move(origin)});
      }));
  module.def(
      "quantised_field",
      [](decltype(detail::Packing::entries) entries, detail::Shape element) {
        return detail::quantised_field({std::move(entries)}, element);
      },
      WithoutGil());
}

}  // namespace

void bind_layouts(py::module_& module) {
  bind_tree(module);
  bind_quantised_fields(module);
  py::class_<ActiveCells>(module, "ActiveCells")
      .def(py::init<Node>())
      .def("slots", &ActiveCells::slots, WithoutGil())
      .def("read", read_rows)
      .def("activate", with_rows(&ActiveCells::activate))
      .def("deactivate", with_rows(&ActiveCells::deactivate));

  py::class_<Node>(module, "SparseNode")
      .def_property_readonly("is_live",
                             [](const Node& node) { return node.tree->context()->is_open(); })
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
