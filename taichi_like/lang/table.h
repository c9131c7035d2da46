// Mutable matrices and counted loops, for algorithms that are unrolled only when they are small.
#pragma once

#include <cstdint>
#include <functional>

#include "codegen/ir/real.h"
#include "taichi_like/lang/value.h"

namespace taichi_like::detail {

// Unrolled code grows with the cube of the size.
inline constexpr std::uint32_t kLargestUnrolled = 12;

// Emits serial loops over the rows or the columns of a matrix.
class TableLoops {
 public:
  // An i32, which is a constant in an unrolled loop.
  struct Position {
    ir::Id id;
  };
  using Body = std::function<void(Position)>;

  TableLoops(ir::Builder& ir, Shape shape);

  Position at(std::int64_t position) const;
  Position after(Position position) const;
  // Visits [begin, end).
  void each(Position begin, Position end, const Body& body) const;
  // Visits [0, count), the last first.
  void backwards(std::uint32_t count, const Body& body) const;

 private:
  ir::Builder& ir_;
  bool is_unrolled_;
};

// A matrix of floats in a local. A vector is one column.
class Table {
 public:
  using Position = TableLoops::Position;

  Table(ir::Builder& ir, const Value& initial);
  // All zeros.
  Table(ir::Builder& ir, ir::Type type, Shape shape);

  ir::Real operator()(Position row, Position column) const;
  void set(Position row, Position column, ir::Real entry);
  Value value() const;

 private:
  ir::Id offset(Position row, Position column) const;

  ir::Builder& ir_;
  ir::Type type_;
  Shape shape_;
  ir::Id local_;
};

}  // namespace taichi_like::detail
