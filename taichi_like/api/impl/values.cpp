// Records values and places through the builder that both front ends share.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/lang/decompose.h"
#include "taichi_like/lang/determinant.h"
#include "taichi_like/lang/eigen.h"
#include "taichi_like/lang/elimination.h"
#include "taichi_like/lang/matrix.h"
#include "taichi_like/lang/norms.h"
#include "taichi_like/lang/subscript.h"

namespace taichi_like::detail::api {
namespace {

// A constant index is checked now, and any other when the kernel runs.
detail::Index index_of(Recorder& recorder, Node node) {
  Value index = recorder.value(node).entry(0);
  if (const auto known = recorder.builder().ir().module().integer(index.ids[0])) return *known;
  return index;
}

Value evaluate(KernelBuilder& kernel, Function function, const Value& a, const Value& b) {
  // clang-format off
  switch (function) {
    case Function::kProduct:      return matmul(kernel, a, b);
    case Function::kCross:        return cross(kernel, a, b);
    case Function::kOuterProduct: return outer_product(kernel, a, b);
    case Function::kNorm:         return norm(kernel, a, b);
    case Function::kInverseNorm:  return inverse_norm(kernel, a, b);
    case Function::kNormalized:   return normalized(kernel, a, b);
    case Function::kNormSquared:  return norm_squared(kernel, a);
    case Function::kTrace:        return trace(kernel, a);
    case Function::kTranspose:    return transpose(a);
    case Function::kDeterminant:  return determinant(kernel, a);
    case Function::kInverse:      return inverse(kernel, a);
    case Function::kSolve:        return solve(kernel, a, b, a.type);
    case Function::kCholesky:     return cholesky(kernel, a, a.type);
    case Function::kMakeSpd:      return make_spd(kernel, a, b, a.type);
  }
  // clang-format on
  codegen::internal_error("no such function");
}

// Records the value that `make(recorder, builder)` gives.
template <class Make>
Node record_value(const Make& make) {
  return record([&](Recorder& r, KernelBuilder& kernel) { return r.add(make(r, kernel)); });
}

}  // namespace

Value constant_value(ir::Builder& ir, Kind kind, const void* entries) {
  const ir::Type type = to_ir(kind.type);
  const std::size_t size = ir::byte_size(type);
  Value value = generate(type, shape_of(kind), [&](std::uint32_t k) {
    std::uint64_t word = 0;
    std::memcpy(&word, static_cast<const char*>(entries) + k * size, size);
    return ir.constant(ir::Constant::of_bits(type, word));
  });
  value.is_literal = true;
  return value;
}

Node constant(Kind kind, const void* entries) {
  return record_value(
      [&](Recorder&, KernelBuilder& kernel) { return constant_value(kernel.ir(), kind, entries); });
}

Node snapshot(Node node) {
  return record_value([&](Recorder& r, KernelBuilder&) { return rounded(r.value(node)); });
}

Node convert(Node value, Kind kind) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    return reshape(cast(kernel, r.value(value), to_ir(kind.type)), shape_of(kind));
  });
}

Node convert_written(Node value, Type type) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    const Value given = r.value(value);
    Value converted = given.type == to_ir(type) ? given : cast(kernel, given, to_ir(type));
    converted.is_literal = given.is_literal;
    return converted;
  });
}

void require_in_range(Node constant, Type type) {
  record([&](Recorder& r, KernelBuilder& kernel) {
    const Value given = r.value(constant);
    const Value converted = cast(kernel, given, to_ir(type));
    const auto number = [&](ir::Id id) {
      const ir::Constant known = kernel.ir().module().constant(id).value();
      const bool is_signed = ir::is_signed(known.type);
      return is_signed ? std::to_string(known.as_int()) : std::to_string(known.bits);
    };
    for (std::size_t k = 0; k < given.ids.size(); ++k) {
      if (number(given.ids[k]) == number(converted.ids[k])) continue;
      r.refuse(fmt::format("{} does not fit its target, and would be compared as {}: clamp it",
                           number(given.ids[k]), number(converted.ids[k])));
    }
  });
}

Node reinterpret(Node value, Type type) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    return bit_cast(kernel, r.value(value), to_ir(type));
  });
}

Node apply_unary(std::string_view op, Node operand) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    return unary(kernel, unary_named(op).value(), r.value(operand));
  });
}

Node apply_binary(std::string_view op, Node left, Node right) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    const auto operands = r.values(std::array{left, right});
    return binary(kernel, binary_named(op).value(), operands[0], operands[1]);
  });
}

Node apply_function(Function function, std::initializer_list<Node> operands) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    const auto values = r.values(operands);
    return evaluate(kernel, function, values.front(), values.back());
  });
}

Node reduce_entries(std::string_view op, Node value) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    return reduce(kernel, binary_named(op).value(), r.value(value));
  });
}

Node choose(Node condition, Node if_true, Node if_false) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    const auto values = r.values(std::array{condition, if_true, if_false});
    return select(kernel, values[0], values[1], values[2]);
  });
}

Node assemble(Kind kind, std::initializer_list<Node> parts) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    return rounded(reshape(concatenate(kernel, r.values(parts), to_ir(kind.type)), shape_of(kind)));
  });
}

Node diagonal_matrix(Node vector) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    const Value entries = r.value(vector);
    const std::uint32_t size = entries.shape.rows;
    Value matrix = diagonal(kernel, size, entries.entry(0));
    for (std::uint32_t k = 0; k < size; ++k) matrix.ids[k * (size + 1)] = entries.ids[k];
    return matrix;
  });
}

Node draw(Kind kind) {
  return record_value([&](Recorder&, KernelBuilder& kernel) {
    const ir::Type type = to_ir(kind.type);
    return generate(type, shape_of(kind), [&](std::uint32_t) { return kernel.ir().random(type); });
  });
}

std::array<Node, 3> singular_values(Node matrix) {
  return record([&](Recorder& r, KernelBuilder& kernel) {
    const Value whole = r.value(matrix);
    const auto [u, sigma, v] = svd(kernel, whole, whole.type);
    return std::array{r.add(u), r.add(sigma), r.add(v)};
  });
}

std::array<Node, 2> factor_pair(Factors factors, Node matrix) {
  static constexpr std::array kInEnumOrder{polar_decompose, qr, eig, sym_eig};
  return record([&](Recorder& r, KernelBuilder& kernel) {
    const Value whole = r.value(matrix);
    const auto [first, second] =
        kInEnumOrder.at(static_cast<std::size_t>(factors))(kernel, whole, whole.type);
    return std::array{r.add(first), r.add(second)};
  });
}

Node declare_variable(Node initial) {
  return record([&](Recorder& r, KernelBuilder& kernel) {
    return r.add_variable(variable(kernel, r.value(initial)));
  });
}

Node entry_of(Node whole, std::initializer_list<Node> indices, bool assignable) {
  return record([&](Recorder& r, KernelBuilder& kernel) {
    std::vector<detail::Index> at;
    for (const Node index : indices) at.push_back(index_of(r, index));
    if (!r.is_variable(whole) && !(assignable && r.has_place(whole))) {
      return r.add(subscript(kernel, r.value(whole), at));
    }
    std::optional<Value> kept = r.kept_value(whole);
    if (kept) kept = subscript(kernel, *kept, at);
    return r.add_reference(subscript(kernel, r.take_place(whole), at), std::move(kept));
  });
}

Node slice_of(Node whole, int axis, int count, Node index) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    const Value value = r.value(whole);
    std::vector<std::int64_t> kept(count);
    std::iota(kept.begin(), kept.end(), 0);
    std::vector<detail::Index> at(value.shape.rank, kept);
    if (value.shape.rank == 2) at[1 - axis] = index_of(r, index);
    return subscript(kernel, value, at);
  });
}

Node element_of(Node grid, std::initializer_list<Node> indices) {
  return record([&](Recorder& r, KernelBuilder& kernel) {
    const std::vector<Value> given = r.values(indices);
    Place place = element(kernel, r.grid(grid), given);
    // Only a negative literal in the subscript is refused, not a constant that an Expr holds.
    Place written = place;
    auto axis = written.indices.begin();
    for (const Value& index : given) {
      if (!index.is_literal)
        std::fill_n(axis, index.ids.size(), kernel.ir().integer(ir::Type::I32, 0));
      axis += std::ssize(index.ids);
    }
    refuse_negative_indices(kernel, written);
    return r.add_reference(std::move(place));
  });
}

void* handle_storage() { return Recorder::current().handle_storage(); }

Node extent_of(Node grid, int axis) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    const ir::BufferId buffer = r.grid(grid).buffer;
    const std::uint32_t rank = kernel.ir().module().buffer(buffer).rank;
    if (axis < 0 || std::cmp_greater_equal(axis, rank)) {
      r.refuse(fmt::format("an array of rank {} has no axis {}", rank, axis));
    }
    return Value::scalar(ir::Type::I32, kernel.ir().extent(buffer, axis));
  });
}

void assign(Node place, Node value) {
  record([&](Recorder& r, KernelBuilder& kernel) {
    const Value stored = r.value(value);
    const Place target = r.take_place(place);
    r.settle();
    store(kernel, target, stored);
  });
}

Node update_atomically(std::string_view op, Node place, Node value) {
  return record_value([&](Recorder& r, KernelBuilder& kernel) {
    const Value operand = r.value(value);
    const Place target = r.take_place(place);
    r.settle();
    return atomic(kernel, binary_named(op).value(), target, operand);
  });
}

Node declare_parameter(Kind kind) {
  return record_value([&](Recorder&, KernelBuilder& kernel) {
    return kernel.add_parameter(to_ir(kind.type), shape_of(kind));
  });
}

Node declare_array(Kind element, int rank) {
  return record([&](Recorder& r, KernelBuilder& kernel) {
    const auto name = fmt::format("array {}", kernel.ir().signature().buffers.size() + 1);
    return r.add(kernel.add_array(to_ir(element.type), rank, shape_of(element), false, name));
  });
}

void declare_results(std::initializer_list<Node> results) {
  record([&](Recorder& r, KernelBuilder& kernel) {
    kernel.ir().set_results(entries_of(r.values(results)));
  });
}

}  // namespace taichi_like::detail::api
