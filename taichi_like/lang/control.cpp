#include "taichi_like/lang/control.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "taichi_like/core/context.h"
#include "taichi_like/lang/arithmetic.h"
#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/matrix.h"
#include "taichi_like/lang/sparse.h"
#include "taichi_like/lang/weak.h"

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Type;

Id test_of(KernelBuilder& kernel, const Value& condition) {
  if (!condition.shape.is_scalar()) {
    syntax_error(
        fmt::format("a condition must be a scalar, not {}: use .all() or .any(), or "
                    "ti.select to choose entry by entry",
                    describe(condition)));
  }
  return kernel.ir().cast(Type::U1, condition.ids[0]);
}

Value short_circuit(KernelBuilder& kernel, Binary op, const Value& left, const Deferred& right) {
  if (!left.shape.is_scalar()) return binary(kernel, op, left, right());
  const bool is_and = op == Binary::kLogicalAnd;
  const std::string_view name = is_and ? "and" : "or";
  const Deferred keep_left = [&] { return left; };
  const Deferred take_right = [&] {
    Value value = right();
    truth(kernel, value, name);
    return value;
  };
  Value result = conditional(kernel, truth(kernel, left, name), is_and ? take_right : keep_left,
                             is_and ? keep_left : take_right);
  if (result.shape.is_scalar()) return result;
  return cast(kernel, truth(kernel, result, name), result.type);
}

Type index_type(std::span<const Value> bounds) {
  Type type = Type::I32;
  for (const Value& bound : bounds) {
    if (!bound.shape.is_scalar()) {
      type_error(fmt::format("a loop's bound must be a scalar, not {}", describe(bound)));
    }
    if (bound.type == Type::I64 || bound.type == Type::U64) type = Type::I64;
  }
  return type;
}

Loop begin_counted(KernelBuilder& kernel, ir::Values bounds, Type type, LoopOptions options) {
  ir::Builder& ir = kernel.ir();
  const Shape shape = Shape::vector(bounds.size() / 2);
  if (bounds.empty()) bounds = {ir.integer(type, 0), ir.integer(type, 1)};
  for (Id& bound : bounds) bound = ir.cast(type, bound);
  const bool is_parallel = ir.at_top_level() && !options.serial;
  const std::uint32_t threads = kernel.context()->cpu() ? options.cpu_threads : options.block_size;
  const Id id = is_parallel ? ir.begin_parallel(bounds, threads) : ir.begin_for(bounds);
  kernel.enter_region();
  return {id, is_parallel,
          generate(type, shape, [&](std::uint32_t k) { return ir::Builder::argument(id, k); })};
}

// Uses unsigned arithmetic, because the distance between the bounds may overflow the signed type.
Id trip_count(ir::Builder& ir, Id begin, Id end, Id step) {
  const Type type = ir.type(step);
  const Type bits = type == Type::I64 ? Type::U64 : Type::U32;
  const Id descends = ir.binary(Op::Lt, step, ir.integer(type, 0));
  const Id low = ir.select(descends, end, begin);
  const Id high = ir.select(descends, begin, end);
  const Id one = ir.integer(bits, 1);
  const Id last = ir.binary(Op::Sub, ir.cast(bits, ir.binary(Op::Sub, high, low)), one);
  const Id stride = ir.cast(bits, ir.unary(Op::Abs, step));
  const Id count = ir.cast(type, ir.binary(Op::Add, ir.binary(Op::Div, last, stride), one));
  const Id is_ordered = ir.binary(Op::Lt, low, high);
  const Id runs = ir.binary(Op::And, is_ordered, ir.cast(Type::U1, step));
  return ir.select(runs, count, ir.integer(type, 0));
}

// Makes one loop axis for each digit of the field's layout, from the largest stride to the
// smallest.
Loop begin_field_elements(KernelBuilder& kernel, const ir::Buffer& field, LoopOptions options) {
  ir::Builder& ir = kernel.ir();
  std::vector<std::int64_t> origin = field.origin;
  origin.resize(field.rank);
  Type type = Type::I32;
  for (std::uint32_t axis = 0; axis < field.rank; ++axis) {
    for (const std::int64_t bound : {origin[axis], origin[axis] + field.shape[axis]}) {
      if (!std::in_range<std::int32_t>(bound)) type = Type::I64;
    }
  }
  std::vector<ir::Digit> digits = field.digits;
  std::ranges::stable_sort(digits, std::greater{}, [](const ir::Digit& digit) {
    return digit.extent > 1 ? digit.stride : std::numeric_limits<std::int64_t>::max();
  });
  const auto is_whole_axis = [&](const ir::Digit& digit) {
    return digit.extent == field.shape[digit.axis];
  };
  ir::Values bounds;
  for (const ir::Digit& digit : digits) {
    const std::int64_t begin = is_whole_axis(digit) ? std::exchange(origin[digit.axis], 0) : 0;
    bounds.insert(bounds.end(), {ir.integer(type, begin), ir.integer(type, begin + digit.extent)});
  }
  Loop loop = begin_counted(kernel, std::move(bounds), type, options);
  ir::Values index(field.rank, ir.integer(type, 0));
  for (std::size_t k = 0; k < digits.size(); ++k) {
    const Id term = ir.binary(Op::Mul, loop.index.ids[k], ir.integer(type, digits[k].divisor));
    index[digits[k].axis] = ir.binary(Op::Add, index[digits[k].axis], term);
  }
  loop.index = generate(type, Shape::vector(field.rank), [&](std::uint32_t axis) {
    return ir.binary(Op::Add, index[axis], ir.integer(type, origin[axis]));
  });
  return loop;
}

}  // namespace

void begin_if(KernelBuilder& kernel, const Value& condition) {
  kernel.ir().begin_if(test_of(kernel, condition));
  kernel.enter_region();
}

void begin_else(KernelBuilder& kernel) {
  kernel.leave_region();
  kernel.ir().begin_else();
  kernel.enter_region();
}

void end_if(KernelBuilder& kernel) {
  kernel.leave_region();
  kernel.ir().end_if();
}

std::optional<bool> known_truth(KernelBuilder& kernel, const Value& condition) {
  const auto truth = kernel.known(test_of(kernel, condition));
  return truth ? std::optional(truth->bits != 0) : std::nullopt;
}

Value conditional(KernelBuilder& kernel, const Value& condition, const Deferred& if_true,
                  const Deferred& if_false) {
  ir::Builder& ir = kernel.ir();
  begin_if(kernel, condition);
  const Value first = if_true();
  begin_else(kernel);
  const Value second = if_false();
  kernel.leave_region();

  const Shape shape = broadcast(first.shape, second.shape, "a conditional expression");
  const Type type = promote(first.type, second.type);
  if (first.type == type) {
    Value one = reshape(first, shape);
    Value other = reshape(cast(kernel, second, type), shape);
    if (!first.is_weak() || !has_all_digits(second)) one.wide.clear();
    if (one.is_weak()) other.wide = reshape(digits_of(kernel, second), shape).ids;
    return with_ids(one, ir.end_if(all_ids(one), all_ids(other)));
  }

  // It is too late to convert the first value inside its branch, so yield both as they are, and
  // select between them afterwards.
  ir::Values then_values = all_ids(first);
  ir::Values else_values;
  const std::size_t count = then_values.size();
  for (const Id id : then_values) else_values.push_back(ir.integer(ir.type(id), 0));
  for (const Id id : all_ids(second)) {
    then_values.push_back(ir.integer(ir.type(id), 0));
    else_values.push_back(id);
  }
  const ir::Values results = ir.end_if(then_values, else_values);
  return select(kernel, Value::scalar(Type::U1, test_of(kernel, condition)),
                with_ids(first, ir::Ids(results).first(count)),
                with_ids(second, ir::Ids(results).subspan(count)));
}

Value logical_and(KernelBuilder& kernel, const Value& left, const Deferred& right) {
  return short_circuit(kernel, Binary::kLogicalAnd, left, right);
}

Value logical_or(KernelBuilder& kernel, const Value& left, const Deferred& right) {
  return short_circuit(kernel, Binary::kLogicalOr, left, right);
}

Loop begin_range(KernelBuilder& kernel, const Value& begin, const Value& end, const Value& step,
                 LoopOptions options) {
  ir::Builder& ir = kernel.ir();
  const Type type = index_type(std::array{begin, end, step});
  const Id first = ir.cast(type, begin.ids[0]);
  const Id limit = ir.cast(type, end.ids[0]);
  const Id stride = ir.cast(type, step.ids[0]);
  const auto known_stride = ir.module().integer(stride);
  if (known_stride == 0) syntax_error("the step of a range must not be zero");
  ir::Values bounds{first, limit};
  if (known_stride != 1) bounds = {ir.integer(type, 0), trip_count(ir, first, limit, stride)};
  Loop loop = begin_counted(kernel, std::move(bounds), type, options);
  Id index = loop.index.ids[0];
  if (known_stride != 1) index = ir.binary(Op::Add, first, ir.binary(Op::Mul, index, stride));
  loop.index = Value::scalar(type, index);
  return loop;
}

Loop begin_ndrange(KernelBuilder& kernel, std::span<const Value> bounds, LoopOptions options) {
  const Type type = index_type(bounds);
  ir::Values ids;
  for (const Value& bound : bounds) {
    if (!ir::is_integer(bound.type)) {
      type_error(fmt::format("the bounds of an ndrange must be integers, not {}: use int()",
                             describe(bound)));
    }
    ids.push_back(bound.ids[0]);
  }
  return begin_counted(kernel, std::move(ids), type, options);
}

Loop begin_elements(KernelBuilder& kernel, const Grid& grid, LoopOptions options) {
  ir::Builder& ir = kernel.ir();
  if (!ir.at_top_level()) {
    syntax_error(
        "a loop over a field or an array cannot stand inside a run-time branch or loop, or in a "
        "real func: move it to the top of the kernel, or loop over ti.ndrange(*x.shape)");
  }
  const ir::Buffer& buffer = ir.module().buffer(grid.buffer);
  if (const FieldBinding* field = kernel.binding_of(grid.buffer); field != nullptr && field->tree) {
    return begin_active_cells(kernel, node_of(*field), std::vector(buffer.origin), options);
  }
  if (buffer.kind != ir::BufferKind::Array) return begin_field_elements(kernel, buffer, options);
  ir::Values bounds;
  for (std::uint32_t axis = 0; axis < buffer.rank; ++axis) {
    bounds.insert(bounds.end(), {ir.integer(buffer.index_type, 0), ir.extent(grid.buffer, axis)});
  }
  return begin_counted(kernel, std::move(bounds), buffer.index_type, options);
}

Loop begin_while(KernelBuilder& kernel) {
  const Id id = kernel.ir().begin_while();
  kernel.enter_region();
  return {.id = id};
}

void begin_while_body(KernelBuilder& kernel, const Value& condition) {
  kernel.ir().begin_while_body(test_of(kernel, condition));
}

void end_loop(KernelBuilder& kernel) {
  kernel.leave_region();
  kernel.ir().end_loop();
}

void break_loop(KernelBuilder& kernel, const Loop& loop) {
  if (loop.is_parallel) {
    syntax_error(
        "'break' cannot leave a parallel loop: use 'continue', or put "
        "ti.loop_config(serialize=True) before the loop");
  }
  kernel.ir().break_from(loop.id);
}

void continue_loop(KernelBuilder& kernel, const Loop& loop) { kernel.ir().continue_in(loop.id); }

}  // namespace taichi_like::detail
