#include "taichi_like/lang/table.h"

#include <algorithm>

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Type;

}  // namespace

TableLoops::TableLoops(ir::Builder& ir, Shape shape)
    : ir_(ir),
      is_unrolled_(std::max<std::uint32_t>(shape.rows, shape.columns) <= kLargestUnrolled) {}

TableLoops::Position TableLoops::at(std::int64_t position) const {
  return {ir_.integer(Type::I32, position)};
}

TableLoops::Position TableLoops::after(Position position) const {
  return {ir_.binary(Op::Add, position.id, at(1).id)};
}

void TableLoops::each(Position begin, Position end, const Body& body) const {
  if (is_unrolled_) {
    const std::int64_t last = ir_.module().integer(end.id).value();
    for (std::int64_t k = ir_.module().integer(begin.id).value(); k < last; ++k) body(at(k));
    return;
  }
  const Id loop = ir_.begin_for(ir::Values{begin.id, end.id});
  body({ir::Builder::argument(loop, 0)});
  ir_.end_loop();
}

void TableLoops::backwards(std::uint32_t count, const Body& body) const {
  each(at(0), at(count), [&](Position k) { body({ir_.binary(Op::Sub, at(count - 1).id, k.id)}); });
}

Table::Table(ir::Builder& ir, Type type, Shape shape)
    : ir_(ir), type_(type), shape_(shape), local_(ir.local(type, shape.size())) {}

Table::Table(ir::Builder& ir, const Value& initial) : Table(ir, initial.type, initial.shape) {
  for (std::uint32_t k = 0; k < shape_.size(); ++k)
    ir.set(local_, ir.integer(Type::I32, k), initial.ids[k]);
}

Id Table::offset(Position row, Position column) const {
  const Id start = ir_.binary(Op::Mul, row.id, ir_.integer(Type::I32, shape_.columns));
  return ir_.binary(Op::Add, start, column.id);
}

ir::Real Table::operator()(Position row, Position column) const {
  return {&ir_, ir_.get(local_, offset(row, column))};
}

void Table::set(Position row, Position column, ir::Real entry) {
  ir_.set(local_, offset(row, column), entry.id);
}

Value Table::value() const {
  return generate(type_, shape_,
                  [&](std::uint32_t k) { return ir_.get(local_, ir_.integer(Type::I32, k)); });
}

}  // namespace taichi_like::detail
