#include "python/bindings/language.h"

#include <pybind11/stl.h>

#include "python/bindings/expr.h"
#include "taichi_like/core/context.h"
#include "taichi_like/lang/control.h"
#include "taichi_like/lang/decompose.h"
#include "taichi_like/lang/determinant.h"
#include "taichi_like/lang/eigen.h"
#include "taichi_like/lang/elimination.h"
#include "taichi_like/lang/func_derivatives.h"
#include "taichi_like/lang/matrix.h"
#include "taichi_like/lang/messages.h"
#include "taichi_like/lang/norms.h"
#include "taichi_like/lang/simt.h"
#include "taichi_like/lang/sparse.h"
#include "taichi_like/lang/weak.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::Grid;
using detail::KernelBuilder;
using detail::Loop;
using detail::Shape;
using detail::Value;
using ir::Type;

ir::Builder& current_ir() { return current_builder().ir(); }

// Binds the function's first argument to the current kernel.
template <typename Result, typename... Arguments>
auto in_kernel(Result (*function)(KernelBuilder&, Arguments...)) {
  return [function](Arguments... arguments) { return function(current_builder(), arguments...); };
}

detail::Deferred deferred(py::handle callable) {
  return [callable] { return to_value(callable()); };
}

// Each part is a str, or a pair of a value and its format.
detail::Text to_text(py::handle parts) {
  detail::Text text;
  for (const py::handle part : parts) {
    if (py::isinstance<py::str>(part)) {
      text.emplace_back(part.attr("encode")("utf-8", "backslashreplace").cast<std::string>());
    } else {
      const auto [value, format] = part.cast<std::pair<Value, std::string>>();
      text.emplace_back(detail::Printed{value, format});
    }
  }
  return text;
}

void bind_kernels(py::module_& module) {
  // Opaque: only a Launcher can run it.
  const py::class_<detail::Kernel, std::shared_ptr<detail::Kernel>> kernel(module, "Kernel");
  module.def("begin_kernel", [](std::shared_ptr<detail::Context> context, std::string name) {
    set_current_builder(std::make_unique<KernelBuilder>(std::move(context), std::move(name)));
  });
  module.def("finish_kernel", [] { return current_builder().finish(); });
  module.def("end_kernel", [] { set_current_builder(nullptr); });
  module.def("is_building", is_building);
  module.def("warnings", [] {
    py::list warnings;
    for (const auto& [location, text] : current_builder().warnings()) {
      const std::string& file = current_ir().signature().frames[location.frame].file;
      warnings.append(py::make_tuple(text, file, location.line));
    }
    return warnings;
  });
  module.def("assume_types", [](detail::VariableTypes::Types types) {
    current_builder().variable_types().assume(std::move(types));
  });
  module.def("wanted_types", [] { return current_builder().variable_types().wanted(); });
  module.def("add_frame", [](std::string file, std::string function) {
    return current_ir().add_frame({std::move(file), std::move(function), current_ir().location()});
  });
  module.def("locate", [](std::uint32_t frame, std::uint32_t line) {
    current_ir().set_location({frame, line});
  });
  module.def("quote_source",
             [](std::string text) { current_builder().quote_source(std::move(text)); });
  module.def("add_parameter",
             [](Type type, Shape shape) { return current_builder().add_parameter(type, shape); });
  module.def("set_results", [](py::handle results) {
    current_ir().set_results(entries_of(each(results, to_value)));
  });
}

void bind_places(py::module_& module) {
  py::class_<Grid>(module, "Grid")
      .def("element",
           [](const Grid& grid, py::handle indices) {
             return wrap(element(current_builder(), grid, each(indices, to_index)));
           })
      .def("extent", [](const Grid& grid, std::uint32_t axis) {
        const ir::Id extent = current_ir().extent(grid.buffer, axis);
        return Value::scalar(current_ir().type(extent), extent);
      });
  module.def("add_array", [](Type type, std::uint32_t rank, Shape element, bool large, bool clamps,
                             std::string name) {
    Grid grid = current_builder().add_array(type, rank, element, large, std::move(name));
    grid.clamps = clamps;
    return grid;
  });
  module.def("use_field", [](const std::shared_ptr<detail::Field>& field, const std::string& name) {
    return current_builder().use_field(field, name);
  });
  module.def("address_of", [](py::handle place, const detail::Field& field) {
    return address_of(current_builder(), to_place(place), field);
  });
  module.def("value", [](const Value& value) { return value; });
  module.def("weak", in_kernel(detail::weak));
  module.def("rounded", rounded);
  module.def("refuse_negative_indices",
             [](py::handle place) { refuse_negative_indices(current_builder(), to_place(place)); });
  module.def("cell_index", in_kernel(detail::cell_index));
  module.def("exact_value", to_exact_value);
  module.def("variable",
             [](const Value& initial) { return wrap(variable(current_builder(), initial)); });
  module.def("block_variable", [](Type type, Shape shape, ir::Id block) {
    return wrap_unscoped(zeroed_variable(current_builder(), type, shape, block, type == Type::F32));
  });
  module.def("variable_number", [](py::handle place) -> std::optional<ir::Id> {
    const ir::Id local = to_place(place).local;
    return local == ir::kNoId ? std::nullopt : std::optional(local);
  });
  module.def("store", [](py::handle place, const Value& value) {
    store(current_builder(), to_place(place), value);
  });
  module.def("compare_and_swap", [](py::handle place, const Value& expected, const Value& desired) {
    return compare_and_swap(current_builder(), to_place(place), expected, desired);
  });
  module.def("exchange", [](py::handle place, const Value& value) {
    return exchange(current_builder(), to_place(place), value);
  });
  module.def("atomic_operator", [](std::string_view name) {
    return py::cpp_function(
        [op = detail::binary_named(name).value()](py::handle place, const Value& value) {
          return atomic(current_builder(), op, to_place(place), value);
        });
  });
}

void bind_arithmetic(py::module_& module) {
  module.def("unary_operator", [](std::string_view name) {
    return py::cpp_function([op = detail::unary_named(name).value()](const Value& operand) {
      return unary(current_builder(), op, operand);
    });
  });
  module.def("binary_operator", [](std::string_view name) {
    return py::cpp_function(
        [op = detail::binary_named(name).value()](const Value& left, const Value& right) {
          return binary(current_builder(), op, left, right);
        });
  });
  module.def("reduce", [](std::string_view name, const Value& value) {
    return reduce(current_builder(), detail::binary_named(name).value(), value);
  });
  module.def("cast", in_kernel(detail::cast));
  module.def("bit_cast", in_kernel(detail::bit_cast));
  module.def("select", in_kernel(detail::select));
  module.def("random", [](Type type) { return Value::scalar(type, current_ir().random(type)); });

  module.def("concatenate", [](py::handle parts, Type type) {
    return concatenate(current_builder(), each(parts, to_value), type);
  });
  module.def("reshape", detail::reshape);
  module.def("transpose", detail::transpose);
  module.def("diagonal", in_kernel(detail::diagonal));
  module.def("trace", in_kernel(detail::trace));
  module.def("dot", in_kernel(detail::dot));
  module.def("cross", in_kernel(detail::cross));
  module.def("outer_product", in_kernel(detail::outer_product));
  module.def("norm_squared", in_kernel(detail::norm_squared));
  module.def("norm", in_kernel(detail::norm));
  module.def("inverse_norm", in_kernel(detail::inverse_norm));
  module.def("normalized", in_kernel(detail::normalized));
  module.def("determinant", in_kernel(detail::determinant));
  module.def("inverse", in_kernel(detail::inverse));
  module.def("svd", in_kernel(detail::svd));
  module.def("polar_decompose", in_kernel(detail::polar_decompose));
  module.def("eig", in_kernel(detail::eig));
  module.def("sym_eig", in_kernel(detail::sym_eig));
  module.def("solve", in_kernel(detail::solve));
  module.def("make_spd", in_kernel(detail::make_spd));
  module.def("cholesky", in_kernel(detail::cholesky));
  module.def("qr", in_kernel(detail::qr));
  module.def("frexp", in_kernel(detail::frexp));
}

void bind_func_derivatives(py::module_& module) {
  module.def("jacobian", [](const Value& x, py::handle function, std::string_view what) {
    return jacobian(
        current_builder(), x, [&](const Value& input) { return to_value(function(input)); }, what);
  });
  module.def("with_gradient", [](py::handle arguments, py::handle forward, py::handle backward,
                                 std::string_view what) {
    return with_gradient(
        current_builder(), each(arguments, to_value),
        [&](const std::vector<Value>& held) { return to_value(forward(held)); },
        [&](const Value& seed) { return each(backward(seed), to_value); }, what);
  });
  module.def("detached", [](const Value& value) { return detached(current_builder(), value); });
  module.def("with_constant_writes",
             [](py::handle body) { with_constant_writes(current_builder(), [&] { body(); }); });
}

void bind_control(py::module_& module) {
  py::class_<Loop>(module, "Loop").def_property_readonly("index", [](const Loop& loop) {
    return loop.index;
  });
  module.def("begin_if", in_kernel(detail::begin_if));
  module.def("known_truth", in_kernel(detail::known_truth));
  module.def("enter_scope", [] { current_builder().enter_scope(); });
  module.def("leave_scope", [] { current_builder().leave_scope(); });
  module.def("begin_else", in_kernel(detail::begin_else));
  module.def("end_if", in_kernel(detail::end_if));
  module.def("conditional", [](const Value& condition, py::handle if_true, py::handle if_false) {
    return conditional(current_builder(), condition, deferred(if_true), deferred(if_false));
  });
  module.def("logical_and", [](const Value& left, py::handle right) {
    return logical_and(current_builder(), left, deferred(right));
  });
  module.def("logical_or", [](const Value& left, py::handle right) {
    return logical_or(current_builder(), left, deferred(right));
  });
  module.def("begin_range", [](py::handle arguments, bool serial, std::uint32_t block_size,
                               std::uint32_t cpu_threads) {
    const std::vector<Value> range = each(arguments, to_index);
    return begin_range(current_builder(), range.at(0), range.at(1), range.at(2),
                       {serial, block_size, cpu_threads});
  });
  module.def("begin_ndrange", [](py::handle bounds, bool serial, std::uint32_t block_size,
                                 std::uint32_t cpu_threads) {
    return begin_ndrange(current_builder(), each(bounds, to_index),
                         {serial, block_size, cpu_threads});
  });
  module.def("begin_elements", [](const Grid& grid, bool serial, std::uint32_t block_size,
                                  std::uint32_t cpu_threads) {
    Loop loop = begin_elements(current_builder(), grid, {serial, block_size, cpu_threads});
    note_origin(current_builder(), loop, current_ir().module().buffer(grid.buffer).origin);
    return loop;
  });
  module.def("begin_while", in_kernel(detail::begin_while));
  module.def("begin_while_body", in_kernel(detail::begin_while_body));
  module.def("end_loop", in_kernel(detail::end_loop));
  module.def("break_loop", in_kernel(detail::break_loop));
  module.def("continue_loop", in_kernel(detail::continue_loop));
  module.def("begin_block", [] { return current_ir().begin_block(); });
  module.def("leave_block", [](ir::Id block) { current_ir().break_from(block); });
  module.def("end_block", [] { current_ir().end_block(); });
  module.def("begin_repeat", [] { current_builder().mark(detail::Mark::kLoop); });
  module.def("end_repeat", [](const Value& condition) {
    const Value again = cast(current_builder(), condition, Type::U1);
    current_builder().mark(detail::Mark::kLoopEnd, again.ids.front());
  });
  module.def("begin_section", [] { current_builder().mark(detail::Mark::kSection); });
  module.def("end_section", [] { current_builder().mark(detail::Mark::kSectionEnd); });
  module.def("join_sections", [] { current_builder().mark(detail::Mark::kJoin); });
  module.def("at_top_level", [] { return current_ir().at_top_level(); });
  module.def("print", [](py::handle parts) { detail::print(current_builder(), to_text(parts)); });
  module.def("fail", [](py::handle parts) { detail::fail(current_builder(), to_text(parts)); });
}

void bind_simt(py::module_& module) {
  module.def("simt", [](std::string_view kind, py::handle operands) {
    return simt(current_builder(), ir::simt_named(kind).value(), each(operands, to_value));
  });
  module.def("shared_array", in_kernel(detail::shared_array));
}

}  // namespace

void bind_language(py::module_& module) {
  bind_expr(module);
  py::dict codes;
  for (int code = static_cast<int>(Type::U1); code <= static_cast<int>(Type::F64); ++code) {
    codes[py::cast(ir::name(static_cast<Type>(code)))] = code;
  }
  module.attr("type_codes") = codes;
  bind_kernels(module);
  bind_places(module);
  bind_arithmetic(module);
  bind_control(module);
  bind_func_derivatives(module);
  bind_simt(module);
}

}  // namespace taichi_like::python
