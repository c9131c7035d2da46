#include "taichi_like/lang/determinant.h"

#include <bit>
#include <limits>
#include <vector>

#include "codegen/ir/real.h"
#include "taichi_like/lang/elimination.h"
#include "taichi_like/lang/fusing.h"
#include "taichi_like/lang/matrix.h"
#include "taichi_like/lang/square.h"
#include "taichi_like/lang/weak.h"

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Real;
using ir::Type;

constexpr std::uint32_t kLargestMatrix = 4;

// The minor for two bit sets of rows and columns. Value numbering shares repeated minors.
Id minor_of(ir::Builder& ir, const Value& matrix, unsigned rows, unsigned columns) {
  if (rows == 0) return ir.integer(matrix.type, 1);
  const int row = std::countr_zero(rows);
  if (std::has_single_bit(rows)) return matrix.at(row, std::countr_zero(columns));
  Id sum = ir::kNoId;
  bool subtract = false;
  for (unsigned left = columns; left != 0; left &= left - 1, subtract = !subtract) {
    const int column = std::countr_zero(left);
    const Id rest = minor_of(ir, matrix, rows & (rows - 1), columns & ~(1U << column));
    const Id term = ir.binary(Op::Mul, matrix.at(row, column), rest);
    sum = sum == ir::kNoId ? term : ir.binary(subtract ? Op::Sub : Op::Add, sum, term);
  }
  return sum;
}

Id determinant_of(ir::Builder& ir, const Value& a) {
  const unsigned all = (1U << a.shape.rows) - 1;
  return minor_of(ir, a, all, all);
}

Value by_cofactors(ir::Builder& ir, const Value& a) {
  const std::uint32_t size = a.shape.rows;
  const unsigned all = (1U << size) - 1;
  const Id scale = ir.binary(Op::Div, ir.real(a.type, 1), determinant_of(ir, a));
  return generate(a.type, a.shape, [&](std::uint32_t k) {
    const std::uint32_t row = k / size;
    const std::uint32_t column = k % size;
    const Id cofactor = minor_of(ir, a, all & ~(1U << column), all & ~(1U << row));
    return ir.binary(Op::Mul, cofactor, (row + column) % 2 ? ir.unary(Op::Neg, scale) : scale);
  });
}

// The power of two that scales a row's largest entry to about 1. Multiplying by it is exact.
Id scale_of_row(ir::Builder& ir, const Value& a, std::uint32_t row) {
  const bool is_f64 = a.type == Type::F64;
  const double least = is_f64 ? 0x1p-1022 : 0x1p-126;
  Real largest{&ir, ir.real(a.type, least)};
  for (std::uint32_t column = 0; column < a.shape.columns; ++column)
    largest = max(largest, abs(Real{&ir, a.at(row, column)}));
  largest = largest.apply(Op::Min, largest.like(1 / least));
  const Type bits = is_f64 ? Type::U64 : Type::U32;
  const Id exponent = ir.bit_cast(bits, largest.like(std::numeric_limits<double>::infinity()).id);
  const Id power = ir.bit_cast(a.type, ir.binary(Op::And, ir.bit_cast(bits, largest.id), exponent));
  return (1 / Real{&ir, power}).id;
}

// Uses inverse(A) = inverse(S A) S, for a diagonal S that scales the rows.
Value with_rows_scaled(ir::Builder& ir, const Value& a) {
  const std::uint32_t size = a.shape.rows;
  ir::Values scales;
  for (std::uint32_t row = 0; row < size; ++row) scales.push_back(scale_of_row(ir, a, row));
  const Value scaled = by_cofactors(ir, generate(a.type, a.shape, [&](std::uint32_t k) {
                                      return ir.binary(Op::Mul, a.ids[k], scales[k / size]);
                                    }));
  return generate(a.type, a.shape, [&](std::uint32_t k) {
    return ir.binary(Op::Mul, scaled.ids[k], scales[k % size]);
  });
}

Value invert(ir::Builder& ir, const Value& a) {
  if (a.shape.rows == 1) return by_cofactors(ir, a);
  if (a.shape.rows > kLargestMatrix) return inverse_by_elimination(ir, a);
  const double limit = a.type == Type::F64 ? 0x1p900 : 0x1p100;
  const Real size = abs(Real{&ir, determinant_of(ir, a)});
  ir.begin_if((size.like(1 / limit) < size).apply(Op::And, size < limit).id);
  const Value usual = by_cofactors(ir, a);
  ir.begin_else();
  const Value extreme = with_rows_scaled(ir, a);
  return {a.type, a.shape, ir.end_if(usual.ids, extreme.ids)};
}

}  // namespace

Value determinant(KernelBuilder& kernel, const Value& matrix) {
  require_square(matrix, "determinant", 1, kLargestMatrix);
  const auto compute = [&](const Value& m) {
    const Value a = cast(kernel, m, counted(kernel, m.type));
    return as_products(Value::scalar(a.type, determinant_of(kernel.ir(), a)));
  };
  return weakly(kernel, compute, matrix);
}

Value inverse(KernelBuilder& kernel, const Value& matrix) {
  require_square(matrix, "inverse", 1, kLargestDense);
  const auto compute = [&](const Value& m) {
    const Type type = as_float(kernel, m).type;
    return cast(kernel, invert(kernel.ir(), cast(kernel, m, promote(type, Type::F32))), type);
  };
  return weakly(kernel, compute, matrix);
}

}  // namespace taichi_like::detail
