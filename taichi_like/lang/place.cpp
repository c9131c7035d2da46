#include "taichi_like/lang/place.h"

#include <fmt/format.h>

#include <numeric>

#include "codegen/ir/atomics.h"
#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/func_derivatives.h"
#include "taichi_like/lang/fusing.h"
#include "taichi_like/lang/matrix.h"

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Type;

Place whole(Type type, Shape shape) {
  Place place{.type = type, .shape = shape, .offsets = std::vector<std::uint32_t>(shape.size())};
  std::iota(place.offsets.begin(), place.offsets.end(), 0);
  return place;
}

Id component(ir::Builder& ir, const Place& place, std::size_t k) {
  const Id offset = ir.integer(Type::I32, place.offsets[k]);
  return place.shift == ir::kNoId ? offset : ir.binary(Op::Add, place.shift, offset);
}

// Calls `access(first entry, count)` for each run of consecutive components.
template <typename Access>
void for_each_run(const Place& place, Access&& access) {
  const auto& offsets = place.offsets;
  for (std::uint32_t begin = 0, end = 0; begin < offsets.size(); begin = end) {
    for (++end; end < offsets.size() && offsets[end] == offsets[end - 1] + 1;) ++end;
    access(begin, end - begin);
  }
}

// Converts a value to the place's type and shape.
Value conform(KernelBuilder& kernel, const Place& place, const Value& value) {
  if (!value.shape.is_scalar() && value.shape != place.shape) {
    type_error(fmt::format("{} cannot be assigned to {}: a variable keeps its first shape",
                           describe(value), describe(place.shape)));
  }
  if (ir::is_float(value.type) && ir::is_integer(place.type)) {
    kernel.warn(fmt::format(
        "assigning {} to {} drops the fraction: start the variable as a float, or write int()",
        ir::name(value.type), ir::name(place.type)));
  }
  return reshape(cast(kernel, value, place.type), place.shape);
}

Op combiner(Binary op, Type type) {
  const bool is_bit = type == Type::U1;
  const bool is_bitwise = op == Binary::kBitAnd || op == Binary::kBitOr || op == Binary::kBitXor;
  if (is_bitwise && ir::is_float(type)) {
    type_error(fmt::format("a bitwise update needs an integer target, not {}", ir::name(type)));
  }
  switch (op) {
    case Binary::kAdd:
      return is_bit ? Op::Or : Op::Add;  // a u1 sum is true unless it is zero
    case Binary::kSubtract:
      return is_bit ? Op::Xor : Op::Add;
    case Binary::kMultiply:
      return is_bit ? Op::And : Op::Mul;
    case Binary::kMin:
      return is_bit ? Op::And : Op::Min;
    case Binary::kMax:
      return is_bit ? Op::Or : Op::Max;
    case Binary::kBitAnd:
      return Op::And;
    case Binary::kBitOr:
      return Op::Or;
    case Binary::kBitXor:
      return Op::Xor;
    default:
      codegen::internal_error("the operation has no atomic form");
  }
}

// Emits `place += value` for a local as `place + value`, so that a product in `value` is fused.
Value add_fused(KernelBuilder& kernel, const Place& place, const Value& value) {
  ir::Builder& ir = kernel.ir();
  return generate(place.type, place.shape, [&](std::uint32_t k) {
    const Id old = ir.get(place.local, component(ir, place, k));
    ir.set(place.local, component(ir, place, k),
           add_terms(kernel, old, {}, value.at(k), value.term(k)));
    return old;
  });
}

// Calls `write` under the place's range checks. Returns the old values, or zeros if a check fails.
template <typename Write>
ir::Values write_if_inside(ir::Builder& ir, const Place& place, Write&& write) {
  if (place.tests.empty()) return write();
  for (const EntryTest& test : place.tests) {
    const std::string cause =
        fmt::format(" is out of range for {}, so nothing was written there: test the index first",
                    describe(test.shape));
    ir.check(test.inside, {.texts = {"index ", cause}}, {&test.index, 1});
  }
  ir.begin_if(all_inside(ir, place.tests));
  const ir::Values old = write();
  return ir.end_if(old, ir::Values(old.size(), ir.integer(place.type, 0)));
}

Id if_inside(ir::Builder& ir, const Place& place, Id value) {
  return ir.select(all_inside(ir, place.tests), value, ir.integer(place.type, 0));
}

ir::Values update(KernelBuilder& kernel, Op combine, const Place& place, const Value& operand) {
  ir::Builder& ir = kernel.ir();
  ir::Values old;
  if (place.local != ir::kNoId) {
    for (std::size_t k = 0; k < operand.ids.size(); ++k)
      old.push_back(ir.update(combine, place.local, component(ir, place, k), operand.ids[k]));
    return old;
  }
  for_each_run(place, [&](std::uint32_t first, std::uint32_t count) {
    const ir::Values run =
        ir.atomic(combine, place.buffer, place.indices, component(ir, place, first),
                  ir::Ids(operand.ids).subspan(first, count));
    old.insert(old.end(), run.begin(), run.end());
  });
  return old;
}

void overwrite(ir::Builder& ir, const Place& place, const Value& stored) {
  if (place.local != ir::kNoId) {
    for (std::size_t k = 0; k < stored.ids.size(); ++k)
      ir.set(place.local, component(ir, place, k), stored.ids[k]);
    return;
  }
  for_each_run(place, [&](std::uint32_t first, std::uint32_t count) {
    ir.store(place.buffer, place.indices, component(ir, place, first),
             ir::Ids(stored.ids).subspan(first, count));
  });
}

}  // namespace

Id all_inside(ir::Builder& ir, std::span<const EntryTest> tests) {
  Id all = ir.boolean(true);
  for (const EntryTest& test : tests) all = ir.binary(Op::And, all, test.inside);
  return all;
}

Place zeroed_variable(KernelBuilder& kernel, Type type, Shape shape, Id block, bool is_untyped) {
  const Id local =
      kernel.variable_types().declare(type, std::max(shape.size(), 1U), block, is_untyped);
  Place place = whole(kernel.ir().type(local), shape);
  place.local = local;
  return place;
}

Place variable(KernelBuilder& kernel, const Value& initial) {
  ir::Builder& ir = kernel.ir();
  const bool is_untyped = initial.is_weak() || initial.is_untyped || initial.type == Type::U1;
  Place place = zeroed_variable(kernel, initial.type, initial.shape, ir::kNoId, is_untyped);
  kernel.variable_types().note_assignment(place.local, initial);
  const Value start = cast(kernel, initial, place.type);
  for (std::size_t k = 0; k < start.ids.size(); ++k) {
    const auto known = ir.module().constant(start.ids[k]);
    if (!known || known->bits != 0) ir.set(place.local, component(ir, place, k), start.ids[k]);
  }
  return place;
}

Place element(KernelBuilder& kernel, const Grid& grid, std::span<const Value> indices) {
  const ir::Buffer& buffer = kernel.ir().module().buffer(grid.buffer);
  Place place = whole(buffer.type, grid.element);
  place.buffer = grid.buffer;
  for (const Value& index : indices) {
    if (!ir::is_integer(index.type) || index.shape.rank == 2) {
      type_error(
          fmt::format("an index of '{}' must be an integer or a vector of integers, not {}: "
                      "convert it with int()",
                      buffer.name, describe(index)));
    }
    place.indices.insert(place.indices.end(), index.ids.begin(), index.ids.end());
  }
  if (place.indices.size() != buffer.rank) {
    index_error(fmt::format("'{}' takes {} {}, not {}{}", buffer.name, buffer.rank,
                            buffer.rank == 1 ? "index" : "indices", place.indices.size(),
                            buffer.rank == 0 ? ": write [None]" : ""));
  }
  place.clamps = grid.clamps;
  ir::Builder& ir = kernel.ir();
  for (std::uint32_t axis = 0; grid.clamps && axis < place.indices.size(); ++axis) {
    const Id extent = ir.extent(grid.buffer, axis);
    const Type type =
        ir::bit_width(ir.type(place.indices[axis])) == 64 ? Type::I64 : ir.type(extent);
    const Id last = ir.binary(Op::Sub, ir.cast(type, extent), ir.integer(type, 1));
    const Id not_above = ir.binary(Op::Min, ir.cast(type, place.indices[axis]), last);
    place.indices[axis] = ir.binary(Op::Max, not_above, ir.integer(type, 0));
  }
  return place;
}

void refuse_negative_indices(KernelBuilder& kernel, const Place& place) {
  const ir::Module& m = kernel.ir().module();
  for (std::size_t axis = 0; axis < place.indices.size(); ++axis) {
    const ir::Buffer& buffer = m.buffer(place.buffer);
    const std::int64_t index = m.integer(place.indices[axis]).value_or(0);
    const bool has_offset = !buffer.origin.empty() && buffer.origin[axis] != 0;
    if (index >= 0 || has_offset || kernel.ir().is_unreachable()) continue;
    index_error(
        fmt::format("index {} is out of range for '{}': a negative index does not count from the "
                    "end in a kernel, so add the axis' length to it",
                    index, buffer.name));
  }
}

Value address_of(KernelBuilder& kernel, const Place& place, const Field& field) {
  ir::Builder& ir = kernel.ir();
  if (field.is_sparse())
    type_error("a sparse field's elements have no lasting address: its memory moves as it grows");
  if (field.is_quantised())
    type_error("a quantised field's elements have no address: they are parts of words");
  const ir::Buffer& layout = field.layout();
  const auto number = [&](std::int64_t value) { return ir.integer(Type::I64, value); };
  Id address = number(static_cast<std::int64_t>(field.address()));
  const auto advance = [&](Id steps, std::int64_t stride) {
    const Id bytes = ir.binary(Op::Mul, steps, number(stride * ir::byte_size(layout.type)));
    address = ir.binary(Op::Add, address, bytes);
  };
  advance(ir.cast(Type::I64, component(ir, place, 0)), layout.component_stride);
  for (const ir::Digit& digit : layout.digits) {
    const Id origin = number(layout.origin.empty() ? 0 : layout.origin[digit.axis]);
    const Id index = ir.binary(Op::Sub, ir.cast(Type::I64, place.indices[digit.axis]), origin);
    const Id block = ir.binary(Op::FloorDiv, index, number(digit.divisor));
    advance(ir.binary(Op::Mod, block, number(digit.extent)), digit.stride);
  }
  return Value::scalar(Type::U64, ir.cast(Type::U64, address));
}

Value load(KernelBuilder& kernel, const Place& place) {
  ir::Builder& ir = kernel.ir();
  if (place.local != ir::kNoId) {
    Value value = generate(place.type, place.shape, [&](std::uint32_t k) {
      return if_inside(ir, place, ir.get(place.local, component(ir, place, k)));
    });
    if (kernel.variable_types().is_weak(place.local))
      value.wide = cast(kernel, value, Type::F64).ids;
    return value;
  }
  Value result{place.type, place.shape, {}};
  for_each_run(place, [&](std::uint32_t first, std::uint32_t count) {
    const ir::Values run = ir.load(place.buffer, place.indices, component(ir, place, first), count);
    for (const Id value : run) result.ids.push_back(if_inside(ir, place, value));
  });
  return result;
}

void store(KernelBuilder& kernel, const Place& place, const Value& value) {
  ir::Builder& ir = kernel.ir();
  kernel.variable_types().note_assignment(place.local, value);
  const Value stored = as_written(kernel, place.local, conform(kernel, place, value));
  write_if_inside(ir, place, [&] {
    overwrite(ir, place, stored);
    return ir::Values{};
  });
}

Value atomic(KernelBuilder& kernel, Binary op, const Place& place, const Value& value) {
  ir::Builder& ir = kernel.ir();
  const Op combine = combiner(op, place.type);
  const bool is_sum = op == Binary::kAdd || op == Binary::kSubtract;
  if (is_sum || (place.type != Type::U1 && (combine == Op::Min || combine == Op::Max))) {
    kernel.variable_types().note_accumulation(place.local, value);
  } else {
    kernel.variable_types().note_assignment(place.local, value);
  }
  const Value written = as_written(kernel, place.local, value);
  Value operand = conform(kernel, place, written);
  if (op == Binary::kSubtract && combine == Op::Add)
    operand = unary(kernel, Unary::kNegate, operand);
  // Fuse only for a private local. An atomic cannot fuse, and whether memory or a shared variable
  // needs one depends on the loop, which must not change the rounding.
  const bool is_fused = op == Binary::kAdd && value.type == place.type &&
                        fuses(kernel, place.type) && !written.terms.empty() &&
                        place.local != ir::kNoId && !kernel.is_shared(place.local);
  return {place.type, place.shape, write_if_inside(ir, place, [&] {
            return is_fused ? add_fused(kernel, place, value).ids
                            : update(kernel, combine, place, operand);
          })};
}

Value compare_and_swap(KernelBuilder& kernel, const Place& place, const Value& expected,
                       const Value& desired) {
  ir::Builder& ir = kernel.ir();
  kernel.variable_types().note_assignment(place.local, desired);
  const Value stored = conform(kernel, place, desired);
  const Value wanted = conform(kernel, place, expected);
  const auto swap_entry = [&](std::uint32_t k) {
    const Id entry = component(ir, place, k);
    const std::array values{stored.ids[k], wanted.ids[k]};
    if (place.local == ir::kNoId)
      return ir.atomic(Op::Select, place.buffer, place.indices, entry, values).front();
    // A loop that shares this variable then has a dependence, and so runs in order.
    const Id old = ir.get(place.local, entry);
    ir.set(place.local, entry, ir::combined(ir, Op::Select, {&old, 1}, values).front());
    return old;
  };
  return {place.type, place.shape, write_if_inside(ir, place, [&] {
            return generate(place.type, place.shape, swap_entry).ids;
          })};
}

Value exchange(KernelBuilder& kernel, const Place& place, const Value& value) {
  ir::Builder& ir = kernel.ir();
  if (place.local != ir::kNoId) {
    Value old = load(kernel, place);
    store(kernel, place, value);
    return old;
  }
  const Value stored = conform(kernel, place, value);
  // Each failed swap reveals the value to expect next, so no plain load races with other threads.
  const auto exchange_entry = [&](std::uint32_t k) {
    const Id zero = ir.integer(place.type, 0);
    const Id guess = ir::Builder::argument(ir.begin_while({&zero, 1}), 0);
    const ir::Values old = ir.atomic(Op::Select, place.buffer, place.indices,
                                     component(ir, place, k), std::array{stored.ids[k], guess});
    ir.begin_while_body(ir.unary(Op::Not, ir::have_same_bits(ir, old.front(), guess)), old);
    return ir.end_loop(old).front();
  };
  return {place.type, place.shape, write_if_inside(ir, place, [&] {
            return generate(place.type, place.shape, exchange_entry).ids;
          })};
}

}  // namespace taichi_like::detail
