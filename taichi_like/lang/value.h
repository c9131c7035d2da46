// The scalars, vectors and matrices that a kernel computes with.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::detail {

// Of a vector or a matrix: far more than any kernel could compile, and a guard against overflow.
inline constexpr std::int64_t kMostEntries = std::int64_t{1} << 20;

// A vector has one column, but it is not a matrix of one column.
struct Shape {
  std::uint32_t rank = 0;
  std::uint32_t rows = 1;
  std::uint32_t columns = 1;

  static Shape vector(std::size_t size) { return {1, static_cast<std::uint32_t>(size), 1}; }
  // Refuses more than kMostEntries.
  static Shape matrix(std::uint32_t rows, std::uint32_t columns);

  std::uint32_t size() const { return rows * columns; }
  bool is_scalar() const { return rank == 0; }
  bool operator==(const Shape&) const = default;
};

// How an entry was written, for as long as its expression lasts. See fusing.h.
struct Term {
  enum class Kind : std::uint8_t {
    kPlain,
    kProduct,   // first * second
    kProducts,  // a sum, difference or power of products, each of which is rounded
    kRoot,      // sqrt(first)
  };
  Kind kind = Kind::kPlain;
  ir::Id first = ir::kNoId;
  ir::Id second = ir::kNoId;

  bool has_products() const { return kind == Kind::kProduct || kind == Kind::kProducts; }
};

// An immutable value: one IR value for each entry, row by row.
struct Value {
  ir::Type type = ir::Type::Void;
  Shape shape;
  ir::Values ids;
  std::vector<Term> terms{};  // empty if all are plain
  ir::Values wide{};          // of a weak float, the entries in f64. See weak.h
  bool is_untyped = false;    // an integer that has its type only by default, as 0 does
  bool is_literal = false;    // a number that is written right here, and is no variable or argument

  static Value scalar(ir::Type type, ir::Id id) { return {type, {}, {id}}; }

  // Entry k; a scalar is the same at every k.
  ir::Id at(std::size_t k) const { return ids[shape.is_scalar() ? 0 : k]; }
  ir::Id at(std::size_t row, std::size_t column) const { return ids[row * shape.columns + column]; }
  Term term(std::size_t k) const {
    return terms.empty() ? Term{} : terms[shape.is_scalar() ? 0 : k];
  }
  bool is_weak() const { return !wide.empty(); }
  Value entry(std::size_t k) const;
};

// The value whose entry k is `make(k)`.
template <typename Make>
Value generate(ir::Type type, Shape shape, Make&& make) {
  ir::Values ids(shape.size());
  for (std::uint32_t k = 0; k < ids.size(); ++k) ids[k] = make(k);
  return {type, shape, std::move(ids)};
}

// The value whose entry k is entry `source(k)` of `whole`, and as weak as that.
template <typename Source>
Value gather(const Value& whole, Shape shape, Source&& source) {
  Value part = generate(whole.type, shape, [&](std::uint32_t k) { return whole.at(source(k)); });
  for (std::uint32_t k = 0; whole.is_weak() && k < shape.size(); ++k)
    part.wide.push_back(whole.wide[whole.shape.is_scalar() ? 0 : source(k)]);
  part.is_untyped = whole.is_untyped;
  return part;
}

// The value as a variable would hold it: no later operation fuses with those that made it.
Value rounded(Value value);

// The entries of all the values, in order.
ir::Values entries_of(std::span<const Value> values);

// For messages: "a scalar", "a vector of 3", "a 2x3 matrix".
std::string describe(Shape shape);
// For messages: "f32", "vector(3, f32)", "matrix(2, 3, f32)".
std::string describe(const Value& value);

// The type in which two operands meet: float over integer, then wider, then unsigned.
ir::Type promote(ir::Type left, ir::Type right);
// The shape of an entry-by-entry result: only scalars broadcast. `what` names the operation.
Shape broadcast(Shape left, Shape right, std::string_view what);

}  // namespace taichi_like::detail
