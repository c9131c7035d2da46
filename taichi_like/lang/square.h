// Helpers for the decompositions: small square matrices of IR floats, and plane rotations.
#pragma once

#include <string_view>
#include <vector>

#include "codegen/ir/real.h"
#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

using ir::Real;

// The longest side of a matrix that can be factorised, inverted or diagonalised.
inline constexpr std::uint32_t kLargestDense = 32;

// Converts an operand of `what` to the float `type`, or to f32 if that is f16.
Value in_working_type(KernelBuilder& kernel, const Value& matrix, ir::Type type,
                      std::string_view what);

void swap_if(Real condition, Real& a, Real& b);
// The machine epsilon of this value's type.
double rounding_error(Real like);

// a * b + c, which fast math rounds once.
Real multiply_add(Real a, Real b, Real c);

struct Square {
  int size;
  std::vector<Real> entries;  // row by row

  static Square identity(int size, Real like);
  static Square of(ir::Builder& ir, int size, ir::Ids ids);
  // Checks that an operand of `what` is square, from 2x2 up, and converts it to its working type.
  static Square admit(KernelBuilder& kernel, const Value& matrix, ir::Type type,
                      std::string_view what, std::uint32_t largest = 3);

  Real& operator()(int row, int column) { return entries[row * size + column]; }
  Real operator()(int row, int column) const { return entries[row * size + column]; }
  Value value() const;
  Square transposed() const;
  Square operator*(const Square& other) const;
  // Copies the upper triangle to the lower one.
  void mirror_upper();
  // Scales the largest entry to about 1, so that no square overflows. Returns the old scale.
  Real normalise();
};

struct Rotation {
  Real cosine;
  Real sine;

  // The rotation from the first axis to the direction of (x, y); the identity if that is zero.
  static Rotation towards(Real x, Real y);
  // The smallest rotation that makes a symmetric 2x2 matrix diagonal.
  static Rotation diagonalising(Real first, Real second, Real off_diagonal);

  // Turns (x, y) so that the direction (cosine, sine) becomes the first axis.
  void apply(Real& x, Real& y) const;
  void apply_to_columns(Square& a, int p, int q) const;
  // One step of Jacobi's method: turns both sides of the symmetric `a`, and the columns of `v`.
  void annihilate(Square& a, Square& v, int p, int q) const;
};

// Swaps values p and q, and those columns of `vectors`, if they are not in ascending order.
void order_pair(std::vector<Real>& values, Square& vectors, int p, int q);

// A threshold far below the rounding error of a matrix that is scaled to 1. Its square is still far
// enough above the denormals that flushing those to zero does not affect it.
double negligible(Real like);

// Jacobi's method on a 3x3 matrix. Emits a loop of enough sweeps to converge, each of which calls
// `turn(a, v, p, q)` for every pair of axes. Returns `v`, which starts as the identity.
Square jacobi_sweeps(Square& a, void (*turn)(Square& a, Square& v, int p, int q));

// The pairs of axes in 3-D, ordered as a sorting network for three values.
inline constexpr std::array<std::array<int, 2>, 3> kAxisPairs{{{0, 1}, {0, 2}, {1, 2}}};

}  // namespace taichi_like::detail
