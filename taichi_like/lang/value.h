// The scalars, vectors and matrices that a kernel computes with.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::detail {

// The most entries of a vector or a matrix: far more than could compile, but it prevents overflow.
inline constexpr std::int64_t kMostEntries = std::int64_t{1} << 20;

// A vector has rank 1 and one column, and differs from a one-column matrix, which has rank 2.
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

// The syntactic form of an entry, which decides whether it fuses with the next operation. It lasts
// only until the value is assigned or passed on. See fusing.h.
struct Term {
  enum class Kind : std::uint8_t {
    kPlain,
    kProduct,   // first * second
    kProducts,  // a sum, difference or power of products, none of them fusable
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
  ir::Values wide{};          // for a weak float, the same entries in f64; see weak.h
  bool is_untyped = false;    // an integer whose type is only the default, like that of `0`
  bool is_literal = false;    // written as a number right here, not held in a variable or argument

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

// The value whose entry k is entry `source(k)` of `whole`. It stays weak or untyped if `whole` is.
template <typename Source>
Value gather(const Value& whole, Shape shape, Source&& source) {
  Value part = generate(whole.type, shape, [&](std::uint32_t k) { return whole.at(source(k)); });
  for (std::uint32_t k = 0; whole.is_weak() && k < shape.size(); ++k)
    part.wide.push_back(whole.wide[whole.shape.is_scalar() ? 0 : source(k)]);
  part.is_untyped = whole.is_untyped;
  return part;
}

// Forgets how a value was written, as storing it in a variable would, so that nothing fuses with
// it.
Value rounded(Value value);

// The entries of all the values, in order.
ir::Values entries_of(std::span<const Value> values);

// For messages: "a scalar", "a vector of 3", "a 2x3 matrix".
std::string describe(Shape shape);
// For messages: "f32", "vector(3, f32)", "matrix(2, 3, f32)".
std::string describe(const Value& value);

// The common type of two operands: float over integer, then the wider, then the unsigned.
ir::Type promote(ir::Type left, ir::Type right);
// The shape of an entry-by-entry result: only scalars broadcast. `what` names the operation.
Shape broadcast(Shape left, Shape right, std::string_view what);

}  // namespace taichi_like::detail
