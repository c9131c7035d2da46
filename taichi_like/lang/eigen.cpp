#include "taichi_like/lang/eigen.h"

#include <fmt/format.h>

#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/factor_derivatives.h"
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

void swap_if(Real condition, Real& a, Real& b) {
  const Real first = a;
  a = where(condition, b, first);
  b = where(condition, first, b);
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
  const Rotation rotation = Rotation::diagonalising(a(p, p), a(q, q), a(p, q));
  rotation.apply_to_columns(a, p, q);
  rotation.apply(a(p, p), a(q, p));
  rotation.apply(a(p, q), a(q, q));
  const int other = 3 - p - q;
  a(p, other) = a(other, p);
  a(q, other) = a(other, q);
  a(p, q) = a(q, p) = a(p, q).like(0);
  rotation.apply_to_columns(v, p, q);
}

// The eigenvectors form a rotation. Their signs make the first and last columns end non-negative.
std::pair<std::vector<Real>, Square> symmetric_3d(Square a) {
  Square v = jacobi_sweeps(a, annihilate);
  std::vector values{a(0, 0), a(1, 1), a(2, 2)};
  for (const auto [p, q] : kAxisPairs) {
    const Real swaps = values[q] < values[p];
    swap_if(swaps, values[p], values[q]);
    for (int row = 0; row < 3; ++row) swap_if(swaps, v(row, p), v(row, q));
  }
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
  Square a = Square::admit(kernel, matrix, type, "sym_eig");
  if (kernel.debug()) {
    const Value differs = binary(kernel, Binary::kNotEqual, matrix, transpose(matrix));
    fail_if(kernel, reduce(kernel, Binary::kBitOr, differs).ids[0],
            {"sym_eig needs a symmetric matrix, not ", Printed{matrix}});
  }
  for (const auto [p, q] : kAxisPairs) {
    if (q < a.size) a(q, p) = a(p, q);
  }
  const Square symmetric = a;
  const Real scale = a.normalise();
  auto [values, vectors] = a.size == 2 ? symmetric_2d(a) : symmetric_3d(a);
  for (Real& value : values) value = value * scale;
  give_eigen_derivative(symmetric, values, vectors, a.size == 2);
  return {pack(kernel, type, Shape::vector(values.size()), values),
          cast(kernel, vectors.value(), type)};
}

// Gaussian elimination, with the largest entry of each column as its pivot.
Value solve(KernelBuilder& kernel, const Value& matrix, const Value& vector, Type type) {
  ir::Builder& ir = kernel.ir();
  Square a = Square::admit(kernel, matrix, type, "solve");
  if (vector.shape.size() != matrix.shape.rows || vector.shape.columns != 1) {
    type_error(fmt::format("solve takes a vector of {} for {}, not {}", a.size,
                           describe(matrix.shape), describe(vector.shape)));
  }
  std::vector<Real> x;
  for (const ir::Id id : cast(kernel, vector, ir.type(a(0, 0).id)).ids) x.push_back({&ir, id});
  for (int k = 0; k < a.size; ++k) {
    for (int row = k + 1; row < a.size; ++row) {
      const Real swaps = abs(a(k, k)) < abs(a(row, k));
      for (int column = k; column < a.size; ++column) swap_if(swaps, a(k, column), a(row, column));
      swap_if(swaps, x[k], x[row]);
    }
    if (kernel.debug()) {
      fail_if(kernel, a(k, k).apply(ir::Op::Eq, a(k, k).like(0)).id,
              {"solve is given the singular matrix ", Printed{matrix}});
    }
    for (int row = k + 1; row < a.size; ++row) {
      const Real factor = a(row, k) / a(k, k);
      for (int column = k + 1; column < a.size; ++column) {
        a(row, column) = a(row, column) - factor * a(k, column);
      }
      x[row] = x[row] - factor * x[k];
    }
  }
  for (int k = a.size; k-- > 0;) {
    for (int column = k + 1; column < a.size; ++column) x[k] = x[k] - a(k, column) * x[column];
    x[k] = x[k] / a(k, k);
  }
  return pack(kernel, type, Shape::vector(x.size()), x);
}

}  // namespace taichi_like::detail
