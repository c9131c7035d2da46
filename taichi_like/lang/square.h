// Small square matrices of Reals, and the rotations that decompositions are made of.
#pragma once

#include <string_view>
#include <vector>

#include "codegen/ir/real.h"
#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

using ir::Real;

// a * b + c, which fast math rounds once.
Real multiply_add(Real a, Real b, Real c);

struct Square {
  int size;
  std::vector<Real> entries;  // row by row

  static Square identity(int size, Real like);
  static Square of(ir::Builder& ir, int size, ir::Ids ids);
  // A 2x2 or 3x3 operand of `what`, in `type`, or in f32 if that is f16.
  static Square admit(KernelBuilder& kernel, const Value& matrix, ir::Type type,
                      std::string_view what);

  Real& operator()(int row, int column) { return entries[row * size + column]; }
  Real operator()(int row, int column) const { return entries[row * size + column]; }
  Value value() const;
  Square transposed() const;
  Square operator*(const Square& other) const;
  // Scales the largest entry to about 1, so that no square overflows, and gives the factor to undo
  // it.
  Real normalise();
};

struct Rotation {
  Real cosine;
  Real sine;

  // The direction of (x, y), or the first axis if it has none.
  static Rotation towards(Real x, Real y);
  // The smallest rotation that makes a symmetric 2x2 matrix diagonal.
  static Rotation diagonalising(Real first, Real second, Real off_diagonal);

  // Turns (x, y) so that the direction (cosine, sine) becomes the first axis.
  void apply(Real& x, Real& y) const;
  void apply_to_columns(Square& a, int p, int q) const;
};

// Far below the rounding error of a matrix scaled to 1. Its square is so far above the smallest
// normal number that a term which is flushed to zero beside it does not matter.
double negligible(Real like);

// Jacobi's method on a 3x3 matrix: calls `turn(a, v, p, q)` for each pair of axes, in a run-time
// loop of enough sweeps to reach rounding error. `v` starts as the identity, and is the result.
Square jacobi_sweeps(Square& a, void (*turn)(Square& a, Square& v, int p, int q));

// The pairs of axes in 3-D, in the order that sorts three values.
inline constexpr std::array<std::array<int, 2>, 3> kAxisPairs{{{0, 1}, {0, 2}, {1, 2}}};

}  // namespace taichi_like::detail
