#include "taichi_like/lang/subscript.h"

#include <fmt/format.h>

#include <algorithm>

#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/messages.h"
#include "taichi_like/lang/weak.h"

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Type;

// A run-time index into a value with more entries than this goes through a local in memory.
constexpr std::size_t kLongestSelectChain = 16;

// Entry k of the part is entry `shift + offsets[k]` of the whole.
struct Selection {
  Shape shape;
  std::vector<std::uint32_t> offsets{0};
  Id shift = ir::kNoId;
  std::vector<EntryTest> tests;
};

std::uint32_t checked(std::int64_t index, std::uint32_t extent, Shape shape) {
  if (index < 0) syntax_error("negative indices do not count from the end in a kernel");
  if (index >= extent) {
    index_error(fmt::format("index {} is out of range for {}", index, describe(shape)));
  }
  return static_cast<std::uint32_t>(index);
}

// Defers the range check to run time even if the index is known, because the code may never run.
Id checked_at_run_time(KernelBuilder& kernel, const Value& index, std::uint32_t extent, Shape shape,
                       bool clamps, std::vector<EntryTest>& tests) {
  ir::Builder& ir = kernel.ir();
  if (!ir::is_integer(index.type) || !index.shape.is_scalar()) {
    type_error(fmt::format("an index of {} must be an integer, not {}: convert it with int()",
                           describe(shape), describe(index)));
  }
  const Id position = ir.cast(Type::I32, index.ids[0]);
  if (clamps) return position;
  const Type bits = ir::bit_width(index.type) == 64 ? Type::U64 : Type::U32;
  const Id inside = ir.binary(Op::Lt, ir.cast(bits, index.ids[0]), ir.integer(bits, extent));
  if (inside == ir.boolean(true)) return position;
  if (kernel.checks_bounds()) {
    fail_if(kernel, ir.unary(Op::Not, inside),
            {"index ", Printed{index}, " is out of range for " + describe(shape)});
  } else {
    tests.push_back({inside, index.ids[0], shape});
  }
  return ir.select(inside, position, ir.integer(Type::I32, 0));
}

Selection resolve(KernelBuilder& kernel, Shape shape, std::span<const Index> indices,
                  bool clamps = false) {
  if (shape.is_scalar()) type_error("a scalar cannot be indexed");
  if (indices.size() != shape.rank) {
    index_error(fmt::format("{} takes {}, not {}", describe(shape),
                            shape.rank == 1 ? "1 index" : "2 indices, as in m[i, j] or m[i, :]",
                            indices.size()));
  }
  ir::Builder& ir = kernel.ir();
  Selection selection;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const std::uint32_t extent = axis == 0 ? shape.rows : shape.columns;
    const std::uint32_t stride = axis == 0 ? shape.columns : 1;
    const auto advance = [&](std::int64_t index) {
      const std::uint32_t step = checked(index, extent, shape) * stride;
      for (std::uint32_t& offset : selection.offsets) offset += step;
    };
    if (const auto* constant = std::get_if<std::int64_t>(&indices[axis])) {
      advance(*constant);
    } else if (const auto* value = std::get_if<Value>(&indices[axis])) {
      const Id position =
          checked_at_run_time(kernel, *value, extent, shape, clamps, selection.tests);
      if (const auto known = ir.module().integer(position); known && !clamps && extent > 0) {
        advance(*known);
        continue;
      }
      const Id step = ir.binary(Op::Mul, position, ir.integer(Type::I32, stride));
      selection.shift =
          selection.shift == ir::kNoId ? step : ir.binary(Op::Add, selection.shift, step);
    } else {
      const auto& list = std::get<std::vector<std::int64_t>>(indices[axis]);
      if (list.empty()) index_error(fmt::format("this slice of {} is empty", describe(shape)));
      std::vector<std::uint32_t> offsets;
      for (const std::uint32_t offset : selection.offsets) {
        for (const auto index : list)
          offsets.push_back(offset + checked(index, extent, shape) * stride);
      }
      selection.offsets = std::move(offsets);
      selection.shape = selection.shape.is_scalar()
                            ? Shape::vector(list.size())
                            : Shape::matrix(selection.shape.rows, list.size());
    }
  }
  return selection;
}

// choices[index], by selects.
Id choose_among(ir::Builder& ir, ir::Ids choices, Id index) {
  Id result = choices[0];
  for (std::size_t k = 1; k < choices.size(); ++k) {
    const Id is_chosen = ir.binary(Op::Eq, index, ir.integer(Type::I32, static_cast<int>(k)));
    result = ir.select(is_chosen, choices[k], result);
  }
  return result;
}

Place narrow(KernelBuilder& kernel, const Place& place, Selection selection) {
  // An empty vector has no valid index, but code that is generic over the number of axes indexes
  // one in branches that never run.
  if (place.offsets.empty()) return zeroed_variable(kernel, place.type, selection.shape);
  ir::Builder& ir = kernel.ir();
  Id shift = selection.shift;
  const auto has_gap = [](std::uint32_t a, std::uint32_t b) { return b != a + 1; };
  if (shift != ir::kNoId &&
      std::ranges::adjacent_find(place.offsets, has_gap) != place.offsets.end()) {
    if (!selection.shape.is_scalar()) {
      index_error("a slice of a slice needs constant indices: copy the first to a variable");
    }
    ir::Values offsets;
    for (const std::uint32_t offset : place.offsets)
      offsets.push_back(ir.integer(Type::I32, offset));
    shift = choose_among(ir, ir::Ids(offsets).subspan(selection.offsets[0]), shift);
    selection.offsets = {0};
  } else {
    for (std::uint32_t& offset : selection.offsets) offset = place.offsets[offset];
  }
  if (place.shift != ir::kNoId) {
    shift = shift == ir::kNoId ? place.shift : ir.binary(Op::Add, place.shift, shift);
  }
  if (place.clamps && shift != ir::kNoId) {
    const auto [lowest, highest] = std::ranges::minmax(selection.offsets);
    const std::int64_t room =
        std::int64_t{ir.module().buffer(place.buffer).components} - 1 - highest;
    shift = ir.binary(Op::Min, shift, ir.integer(Type::I32, room));
    shift = ir.binary(Op::Max, shift, ir.integer(Type::I32, -std::int64_t{lowest}));
  }
  selection.tests.insert(selection.tests.end(), place.tests.begin(), place.tests.end());
  return {place.type,
          selection.shape,
          place.local,
          place.buffer,
          place.indices,
          shift,
          std::move(selection.offsets),
          place.clamps,
          std::move(selection.tests)};
}

}  // namespace

Value subscript(KernelBuilder& kernel, const Value& value, std::span<const Index> indices) {
  const Selection selection = resolve(kernel, value.shape, indices);
  const bool suits_selects = !value.ids.empty() && value.ids.size() <= kLongestSelectChain;
  if (selection.shift != ir::kNoId && !suits_selects) {
    return load(kernel, narrow(kernel, variable(kernel, value), selection));
  }
  if (selection.shift == ir::kNoId && selection.tests.empty())
    return gather(value, selection.shape, [&](std::uint32_t k) { return selection.offsets[k]; });
  ir::Builder& ir = kernel.ir();
  const auto choose = [&](const Value& whole) {
    return generate(whole.type, selection.shape, [&](std::uint32_t k) {
      const auto rest = ir::Ids(whole.ids).subspan(selection.offsets[k]);
      const Id chosen =
          selection.shift == ir::kNoId ? rest[0] : choose_among(ir, rest, selection.shift);
      return ir.select(all_inside(ir, selection.tests), chosen, ir.integer(whole.type, 0));
    });
  };
  return weakly(kernel, choose, value);
}

Place subscript(KernelBuilder& kernel, const Place& place, std::span<const Index> indices) {
  return narrow(kernel, place, resolve(kernel, place.shape, indices, place.clamps));
}

std::optional<Index> swizzle(std::string_view name, Shape shape) {
  if (name.empty() || name.size() > 4 || shape.rank != 1) return std::nullopt;
  for (const std::string_view letters : {"xyzw", "rgba", "stpq"}) {
    if (name.find_first_not_of(letters) != name.npos) continue;
    std::vector<std::int64_t> entries;
    for (const char letter : name) {
      if (letters.find(letter) >= shape.rows) {
        syntax_error(fmt::format("{} has no '.{}': its entries are '{}'", describe(shape), name,
                                 letters.substr(0, shape.rows)));
      }
      entries.push_back(static_cast<std::int64_t>(letters.find(letter)));
    }
    return entries.size() == 1 ? Index(entries[0]) : Index(std::move(entries));
  }
  return std::nullopt;
}

}  // namespace taichi_like::detail
