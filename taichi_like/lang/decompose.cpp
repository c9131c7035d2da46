#include "taichi_like/lang/decompose.h"

#include "taichi_like/lang/factor_derivatives.h"
#include "taichi_like/lang/matrix.h"
#include "taichi_like/lang/square.h"

namespace taichi_like::detail {
namespace {

using ir::Type;

Real column_dot(const Square& a, int p, int q) {
  return multiply_add(a(2, p), a(2, q), multiply_add(a(1, p), a(1, q), a(0, p) * a(0, q)));
}

// A one-sided Jacobi step. It never forms A^T A, which keeps small singular values accurate.
void orthogonalise_columns(Square& b, Square& v, int p, int q) {
  const Real first = column_dot(b, p, p);
  const Real second = column_dot(b, q, q);
  const Rotation rotation = Rotation::diagonalising(first, second, column_dot(b, p, q));
  rotation.apply_to_columns(b, p, q);
  rotation.apply_to_columns(v, p, q);
}

// Puts longer columns first. Each swap negates a column, so that `v` stays a rotation.
void sort_columns(Square& b, Square& v) {
  std::array lengths{column_dot(b, 0, 0), column_dot(b, 1, 1), column_dot(b, 2, 2)};
  for (const auto [p, q] : kAxisPairs) {
    const Real swaps = lengths[p] < lengths[q];
    for (Square* a : {&b, &v}) {
      for (int row = 0; row < 3; ++row) {
        const Real first = (*a)(row, p);
        (*a)(row, p) = where(swaps, (*a)(row, q), first);
        (*a)(row, q) = where(swaps, -first, (*a)(row, q));
      }
    }
    const Real first = lengths[p];
    lengths[p] = where(swaps, lengths[q], first);
    lengths[q] = where(swaps, first, lengths[q]);
  }
}

std::array<Square, 3> svd_3d(Square b) {
  const Real scale = b.normalise();
  Square v = jacobi_sweeps(b, orthogonalise_columns);
  sort_columns(b, v);
  // Givens rotations give an orthogonal U even where the columns vanish.
  Square u = Square::identity(3, scale);
  for (const auto [p, q] : kAxisPairs) {
    const Rotation rotation = Rotation::towards(b(p, p), b(q, p));
    for (int column = p; column < 3; ++column) rotation.apply(b(p, column), b(q, column));
    rotation.apply_to_columns(u, p, q);
  }
  Square s = Square::identity(3, scale);
  for (int k = 0; k < 3; ++k) s(k, k) = b(k, k) * scale;
  return {u, s, v};
}

// A 2x2 matrix is a scaled rotation plus a scaled reflection; the larger is its orthogonal factor.
std::array<Square, 2> scaled_polar_2d(const Square& a) {
  const Real one = a(0, 0).like(1);
  const Real sign = where(a(0, 0) * a(1, 1) < a(0, 1) * a(1, 0), -one, one);
  const auto [c, s] = Rotation::towards(a(0, 0) + sign * a(1, 1), a(1, 0) - sign * a(0, 1));
  const Real shear = c * a(0, 1) + s * a(1, 1);
  return {Square{2, {c, -(sign * s), s, sign * c}},
          Square{2, {c * a(0, 0) + s * a(1, 0), shear, shear, sign * (c * a(1, 1) - s * a(0, 1))}}};
}

std::array<Square, 3> svd_2d(Square a) {
  const Real scale = a.normalise();
  auto [u, stretch] = scaled_polar_2d(a);
  const Real mean = 0.5 * (stretch(0, 0) + stretch(1, 1));
  const Real gap = 0.5 * (stretch(0, 0) - stretch(1, 1));
  const Real shear = stretch(0, 1);
  const Real radius = sqrt(gap * gap + shear * shear);
  // Of the two formulas for the leading eigenvector, take the one that avoids cancellation.
  const Real is_second = gap < 0;
  const Rotation axis = Rotation::towards(where(is_second, -shear, gap + radius),
                                          where(is_second, gap - radius, shear));
  axis.apply_to_columns(u, 0, 1);
  const Real zero = scale.like(0);
  return {u, Square{2, {(mean + radius) * scale, zero, zero, max(mean - radius, zero) * scale}},
          Square{2, {axis.cosine, -axis.sine, axis.sine, axis.cosine}}};
}

std::array<Square, 2> polar_2d(Square a) {
  const Real scale = a.normalise();
  auto [rotation, stretch] = scaled_polar_2d(a);
  for (Real& entry : stretch.entries) entry = entry * scale;
  return {rotation, stretch};
}

std::array<Square, 2> polar_3d(const Square& a) {
  const auto [u, s, v] = svd_3d(a);
  Square stretched = v;
  for (int k = 0; k < 9; ++k) stretched.entries[k] = v.entries[k] * s(k % 3, k % 3);
  return {u * v.transposed(), stretched * v.transposed()};
}

}  // namespace

std::array<Value, 3> svd(KernelBuilder& kernel, const Value& matrix, Type type) {
  const Square a = Square::admit(kernel, matrix, type, "svd");
  const auto [u, s, v] = with_svd_derivative(a, a.size == 2 ? svd_2d(a) : svd_3d(a));
  return {cast(kernel, u.value(), type), cast(kernel, s.value(), type),
          cast(kernel, v.value(), type)};
}

std::array<Value, 2> polar_decompose(KernelBuilder& kernel, const Value& matrix, Type type) {
  const Square a = Square::admit(kernel, matrix, type, "polar_decompose");
  const auto [rotation, stretch] =
      with_polar_derivative(a, a.size == 2 ? polar_2d(a) : polar_3d(a));
  return {cast(kernel, rotation.value(), type), cast(kernel, stretch.value(), type)};
}

}  // namespace taichi_like::detail
