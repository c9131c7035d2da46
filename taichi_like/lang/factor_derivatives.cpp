// Each factor's differential is written as a linear function of the matrix, whose coefficients are
// held (see codegen/autodiff/marks.h). The coefficients are computed from factors with one order of
// derivative less, ending at barriers, which refuse to be differentiated.
#include "taichi_like/lang/factor_derivatives.h"

#include <cmath>

#include "codegen/autodiff/marks.h"

namespace taichi_like::detail {
namespace {

using Reals = std::vector<Real>;

Real barred(Real value) { return {value.ir, codegen::barrier(*value.ir, value.id)}; }
Real held(Real value) { return {value.ir, codegen::hold(*value.ir, value.id)}; }

Square barred(Square matrix) {
  for (Real& entry : matrix.entries) entry = barred(entry);
  return matrix;
}

Square held(Square matrix) {
  for (Real& entry : matrix.entries) entry = held(entry);
  return matrix;
}

Real linearised(Real value, Real point, Real change) {
  return {value.ir, value.ir->tangent(value.id, point.id, change.id)};
}

Square linearised(Square value, const Square& change) {
  for (std::size_t k = 0; k < value.entries.size(); ++k) {
    value.entries[k] = linearised(value.entries[k], value.entries[k], change.entries[k]);
  }
  return value;
}

// A coefficient that was computed without derivatives. It is tied to the input, so that a second
// derivative meets its barrier.
Square tied(const Square& known, const Square& input) {
  return held(barred(linearised(known, input)));
}

Square zeros_like(Square matrix) {
  for (Real& entry : matrix.entries) entry = entry.like(0);
  return matrix;
}

// 1 / x, or zero if `x` is within the rounding error of values of size `scale`.
Real finite_inverse(Real x, Real scale) {
  const Real is_null = abs(x) < rounding_error(x) * scale + negligible(x);
  return where(is_null, x.like(0), 1 / x);
}

// Enforces a minimum gap between descending values, by moving the outer ones outwards. Of
// more than three, each moves down.
Reals moved_apart(Reals values, bool relative_to_largest) {
  const Real largest = max(abs(values.front()), abs(values.back()));
  const auto shortfall = [&](std::size_t k) {
    const Real size = relative_to_largest ? largest : abs(values[k]);
    return max(std::sqrt(rounding_error(size)) * size - (values[k] - values[k + 1]), size.like(0));
  };
  if (values.size() > 3) {
    for (std::size_t k = 0; k + 1 < values.size(); ++k)
      values[k + 1] = values[k + 1] - shortfall(k);
    return values;
  }
  const double share = values.size() == 2 ? 0.5 : 1;
  const Real first = share * shortfall(0);
  const Real last = share * shortfall(values.size() - 2);
  values.front() = values.front() + first;
  values.back() = values.back() - last;
  return values;
}

void set_turn(Square& turn, int p, int q, Real angle) {
  turn(p, q) = angle;
  turn(q, p) = -angle;
}

// The antisymmetric W with W S + S W = M - M^T.
Square polar_turn(const Square& stretch, const Square& m) {
  Square turn = zeros_like(m);
  if (m.size == 2) {
    const Real trace = stretch(0, 0) + stretch(1, 1);
    set_turn(turn, 0, 1, (m(0, 1) - m(1, 0)) * finite_inverse(trace, trace.like(0)));
    return turn;
  }
  // The axis solves (tr S - S) w = the axis of M - M^T. Scaling keeps the determinant in range.
  const Real trace = stretch(0, 0) + stretch(1, 1) + stretch(2, 2);
  const Real unit = finite_inverse(trace, trace.like(0));
  Square g = Square::identity(3, trace);
  for (int k = 0; k < 9; ++k) g.entries[k] = g.entries[k] - stretch.entries[k] * unit;
  const auto cofactor = [&](int row, int column) {
    const auto at = [&](int down, int right) { return g((row + down) % 3, (column + right) % 3); };
    return at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1);
  };
  const Real determinant =
      g(0, 0) * cofactor(0, 0) + g(0, 1) * cofactor(0, 1) + g(0, 2) * cofactor(0, 2);
  const Real scale = unit * finite_inverse(determinant, trace.like(1));
  const auto skew = [&](int k) {
    return m((k + 1) % 3, (k + 2) % 3) - m((k + 2) % 3, (k + 1) % 3);
  };
  for (int k = 0; k < 3; ++k) {
    const Real sum = cofactor(k, 0) * skew(0) + cofactor(k, 1) * skew(1) + cofactor(k, 2) * skew(2);
    set_turn(turn, (k + 1) % 3, (k + 2) % 3, sum * scale);
  }
  return turn;
}

}  // namespace

std::array<Square, 3> with_svd_derivative(const Square& a, const std::array<Square, 3>& factors) {
  const Square u = held(barred(factors[0]));
  const Square v = held(barred(factors[2]));
  Square s = factors[1];
  Reals values;
  for (int k = 0; k < a.size; ++k) values.push_back(held(barred(s(k, k))));
  values = moved_apart(values, false);

  const Square change = u.transposed() * a * v;
  Square turn_u = zeros_like(a);
  Square turn_v = turn_u;
  for (const auto [p, q] : kAxisPairs) {
    if (q >= a.size) continue;
    const Real together =
        (change(p, q) + change(q, p)) * (0.5 * finite_inverse(values[q] - values[p], values[0]));
    const Real opposed =
        (change(p, q) - change(q, p)) * (0.5 * finite_inverse(values[q] + values[p], values[0]));
    set_turn(turn_u, p, q, together + opposed);
    set_turn(turn_v, p, q, together - opposed);
  }
  const Square left = linearised(factors[0], u * turn_u);
  const Square right = linearised(factors[2], v * turn_v);
  const Square growth = held(left).transposed() * a * held(right);
  for (int k = 0; k < a.size; ++k) s(k, k) = linearised(s(k, k), values[k], growth(k, k));
  return {left, s, right};
}

std::array<Square, 2> with_polar_derivative(const Square& a, const std::array<Square, 2>& factors) {
  // Three orders, because a tape over a Hessian needs that many.
  std::array<Square, 2> known{barred(factors[0]), barred(factors[1])};
  for (int order = 0; order < 3; ++order) {
    const Square rotation = held(known[0]);
    const Square stretch = held(known[1]);
    Square change = rotation.transposed() * a;
    const Square turn = polar_turn(stretch, change);
    const Square turned = turn * stretch;
    for (std::size_t k = 0; k < change.entries.size(); ++k) {
      change.entries[k] = change.entries[k] - turned.entries[k];
    }
    known = {linearised(factors[0], rotation * turn), linearised(factors[1], change)};
  }
  return known;
}

void give_eigen_derivative(const Square& a, Reals& values, Square& vectors, bool values_fall) {
  const auto flipped = [&](Reals all) {
    return values_fall ? all : Reals(all.rbegin(), all.rend());
  };
  Reals points;
  for (const Real value : values) points.push_back(held(barred(value)));
  points = flipped(moved_apart(flipped(points), true));
  const Real largest = max(abs(points.front()), abs(points.back()));

  const Square v = held(barred(vectors));
  const Square change = v.transposed() * a * v;
  Square turn = zeros_like(a);
  for (int p = 0; p < a.size; ++p) {
    for (int q = p + 1; q < a.size; ++q)
      set_turn(turn, p, q, change(p, q) * finite_inverse(points[q] - points[p], largest));
  }
  vectors = linearised(vectors, v * turn);
  const Square growth = held(vectors).transposed() * a * held(vectors);
  for (int k = 0; k < a.size; ++k) values[k] = linearised(values[k], points[k], growth(k, k));
}

// In the basis of the eigenvectors, each entry changes by the divided difference of the clamp.
Square with_clamp_derivative(const Square& clamped, const Square& a, Real floor,
                             const Reals& values, const Square& vectors) {
  const Square v = held(barred(vectors));
  Square change = v.transposed() * a * v;
  for (int p = 0; p < a.size; ++p) {
    for (int q = 0; q < a.size; ++q) {
      const Real high = max(values[p], values[q]);
      const Real low = values[p].apply(ir::Op::Min, values[q]);
      const Real across = where(high < floor, floor.like(0), (high - floor) / (high - low));
      const Real slope = held(barred(where(low < floor, across, floor.like(1))));
      change(p, q) = change(p, q) * slope;
      if (p == q) change(p, q) = change(p, q) + floor * (floor.like(1) - slope);
    }
  }
  return linearised(clamped, v * change * v.transposed());
}

Square with_cholesky_derivative(const Square& lower, const Square& inverse, const Square& a) {
  Square symmetric = a.transposed();
  symmetric.mirror_upper();
  const Square w = tied(inverse, symmetric);
  Square half = w * symmetric * w.transposed();
  for (int p = 0; p < a.size; ++p) {
    half(p, p) = 0.5 * half(p, p);
    for (int q = p + 1; q < a.size; ++q) half(p, q) = half(p, q).like(0);
  }
  return linearised(lower, tied(lower, symmetric) * half);
}

std::array<Square, 2> with_qr_derivative(const std::array<Square, 2>& factors,
                                         const Square& inverse, const Square& a) {
  const Square q = tied(factors[0], a);
  // This splits into a skew part, which turns Q, and an upper one, which changes R.
  Square upper = q.transposed() * a * tied(inverse, a);
  Square skew = zeros_like(upper);
  for (int p = 0; p < a.size; ++p) {
    for (int k = 0; k < p; ++k) {
      skew(p, k) = upper(p, k);
      skew(k, p) = -upper(p, k);
      upper(k, p) = upper(k, p) + upper(p, k);
      upper(p, k) = upper(p, k).like(0);
    }
  }
  return {linearised(factors[0], q * skew), linearised(factors[1], upper * tied(factors[1], a))};
}

Value with_solution_derivative(ir::Builder& ir, const Value& x, const Value& inverse,
                               const Value& matrix, const Value& right) {
  const auto coefficient = [&](const Value& known, const Value& input, std::uint32_t k) {
    const Real value{&ir, known.ids[k]};
    return held(barred(linearised(value, value, {&ir, input.ids[k]})));
  };
  const std::uint32_t size = matrix.shape.rows;
  const std::uint32_t sides = right.shape.columns;
  Reals residual;
  for (std::uint32_t k = 0; k < right.ids.size(); ++k) {
    Real rest{&ir, right.ids[k]};
    for (std::uint32_t j = 0; j < size; ++j)
      rest =
          rest - Real{&ir, matrix.at(k / sides, j)} * coefficient(x, right, j * sides + k % sides);
    residual.push_back(rest);
  }
  return generate(x.type, x.shape, [&](std::uint32_t k) {
    const Real value{&ir, x.ids[k]};
    Real change = value.like(0);
    for (std::uint32_t j = 0; j < size; ++j)
      change = change +
               coefficient(inverse, matrix, k / sides * size + j) * residual[j * sides + k % sides];
    return linearised(value, value, change).id;
  });
}

}  // namespace taichi_like::detail
