#include "taichi_like/lang/eigen.h"

#include <fmt/format.h>

#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/factor_derivatives.h"
#include "taichi_like/lang/jacobi.h"
#include "taichi_like/lang/matrix.h"
#include "taichi_like/lang/messages.h"
#include "taichi_like/lang/square.h"

namespace taichi_like::detail {
namespace {

using ir::Type;

Value pack(KernelBuilder& kernel, Type type, Shape shape, const std::vector<Real>& entries) {
  return generate(type, shape,
                  [&](std::uint32_t k) { return kernel.ir().cast(type, entries[k].id); });
}

// The unit eigenvector for the real eigenvalue mean + root, given gap = a(0, 0) - mean. Both
// columns of A - (mean - root) I point along it: the longer is the more accurate, and the first
// gives the sign. A multiple of the identity gets the axis `fallback`.
std::array<Real, 2> real_eigenvector(const Square& a, Real gap, Real root, int fallback) {
  const Real x1 = gap + root;
  const Real y2 = root - gap;
  const Real first = abs(x1) + abs(a(1, 0));
  const Real second = abs(a(0, 1)) + abs(y2);
  const Real one = gap.like(1);
  const Real sign = where(x1 * a(0, 1) + a(1, 0) * y2 < 0, -one, one);
  const Real is_second = first < second;
  const Real is_null = first + second < negligible(gap);
  const Real x = where(is_null, gap.like(1 - fallback), where(is_second, sign * a(0, 1), x1));
  const Real y = where(is_null, gap.like(fallback), where(is_second, sign * y2, a(1, 0)));
  const Real scale = rsqrt(x * x + y * y);
  return {x * scale, y * scale};
}

void annihilate(Square& a, Square& v, int p, int q) {
  Rotation::diagonalising(a(p, p), a(q, q), a(p, q)).annihilate(a, v, p, q);
}

// The eigenvectors form a rotation. Their signs make the first and last columns end non-negative.
std::pair<std::vector<Real>, Square> symmetric_3d(Square a) {
  Square v = jacobi_sweeps(a, annihilate);
  std::vector values{a(0, 0), a(1, 1), a(2, 2)};
  for (const auto [p, q] : kAxisPairs) order_pair(values, v, p, q);
  for (const int column : {0, 2}) {
    const Real flips = v(2, column) < 0;
    for (int row = 0; row < 3; ++row)
      v(row, column) = where(flips, -v(row, column), v(row, column));
  }
  for (int row = 0; row < 3; ++row) {
    const int next = (row + 1) % 3;
    const int last = (row + 2) % 3;
    v(row, 1) = v(next, 2) * v(last, 0) - v(last, 2) * v(next, 0);
  }
  return {values, v};
}

std::pair<std::vector<Real>, Square> symmetric_2d(const Square& a) {
  const Real mean = 0.5 * (a(0, 0) + a(1, 1));
  const Real gap = 0.5 * (a(0, 0) - a(1, 1));
  const Real root = sqrt(gap * gap + a(0, 1) * a(0, 1));
  const auto [x1, y1] = real_eigenvector(a, gap, root, 1);
  const auto [x2, y2] = real_eigenvector(a, gap, -root, 0);
  return {{mean + root, mean - root}, Square{2, {x1, x2, y1, y2}}};
}

std::pair<std::vector<Real>, Square> diagonalise(Square a) {
  const Real scale = a.normalise();
  auto found = a.size == 2   ? symmetric_2d(a)
               : a.size == 3 ? symmetric_3d(a)
                             : round_robin_jacobi(a);
  for (Real& value : found.first) value = value * scale;
  return found;
}

}  // namespace

std::array<Value, 2> eig(KernelBuilder& kernel, const Value& matrix, Type type) {
  require_square(matrix, "eig", 2, 2);
  Square a = Square::admit(kernel, matrix, type, "eig");
  const Real scale = a.normalise();
  const Real mean = 0.5 * (a(0, 0) + a(1, 1));
  const Real gap = 0.5 * (a(0, 0) - a(1, 1));
  const Real discriminant = gap * gap + a(0, 1) * a(1, 0);
  const Real is_complex = discriminant < 0;
  const Real zero = scale.like(0);
  const Real root = sqrt(abs(discriminant));
  const Real real = where(is_complex, zero, root);
  const Real imaginary = where(is_complex, root, zero);

  const auto [x1, y1] = real_eigenvector(a, gap, real, 1);
  const auto [x2, y2] = real_eigenvector(a, gap, -real, 0);
  // The complex vectors are (gap + i root, a(1, 0)) and its conjugate.
  const Real squared = gap * gap + root * root + a(1, 0) * a(1, 0);
  const Real unit = rsqrt(where(is_complex, squared, scale.like(1)));
  const auto either = [&](Real if_complex, Real if_real) {
    return where(is_complex, if_complex * unit, if_real);
  };
  return {pack(kernel, type, Shape::matrix(2, 2),
               {(mean + real) * scale, imaginary * scale, (mean - real) * scale,
                zero - imaginary * scale}),
          pack(kernel, type, Shape::matrix(4, 2),
               {either(gap, x1), either(gap, x2), either(root, zero), either(-root, zero),
                either(a(1, 0), y1), either(a(1, 0), y2), zero, zero})};
}

std::array<Value, 2> sym_eig(KernelBuilder& kernel, const Value& matrix, Type type) {
  Square a = Square::admit(kernel, matrix, type, "sym_eig", kLargestDense);
  if (kernel.debug()) {
    const Value differs = binary(kernel, Binary::kNotEqual, matrix, transpose(matrix));
    fail_if(kernel, reduce(kernel, Binary::kBitOr, differs).ids[0],
            {"sym_eig needs a symmetric matrix, not ", Printed{matrix}});
  }
  a.mirror_upper();
  auto [values, vectors] = diagonalise(a);
  give_eigen_derivative(a, values, vectors, a.size == 2);
  return {pack(kernel, type, Shape::vector(values.size()), values),
          cast(kernel, vectors.value(), type)};
}

Value make_spd(KernelBuilder& kernel, const Value& matrix, const Value& least, Type type) {
  const Square given = Square::admit(kernel, matrix, type, "make_spd", kLargestDense);
  if (!least.shape.is_scalar())
    type_error(fmt::format("make_spd takes a scalar as `least`, not {}", describe(least)));
  const Real floor{&kernel.ir(), in_working_type(kernel, least, type, "make_spd").ids[0]};
  Square a = given;
  for (int p = 0; p < a.size; ++p) {
    for (int q = p + 1; q < a.size; ++q) a(p, q) = a(q, p) = 0.5 * given(p, q) + 0.5 * given(q, p);
  }
  const auto [values, vectors] = diagonalise(a);
  // Summing only the eigenvalues that stay keeps the error small beside the result.
  Square raised = vectors;
  for (int k = 0; k < a.size; ++k) {
    const Real value = where(values[k] < floor, floor, values[k]);
    for (int row = 0; row < a.size; ++row) raised(row, k) = raised(row, k) * value;
  }
  Square result = with_clamp_derivative(raised * vectors.transposed(), a, floor, values, vectors);
  result.mirror_upper();
  return cast(kernel, result.value(), type);
}

}  // namespace taichi_like::detail
