#include "taichi_like/lang/decompose.h"

#include <fmt/format.h>

#include <vector>

#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/matrix.h"
#include "taichi_like/lang/real.h"

namespace taichi_like::detail {
namespace {

using ir::Type;

// Jacobi's method converges quadratically; these reach rounding error on the hardest matrices.
constexpr int kSweepsInF32 = 4;
constexpr int kSweepsInF64 = 5;
constexpr std::array<std::array<int, 2>, 3> kPairs{{{0, 1}, {0, 2}, {1, 2}}};

bool is_f64(Real value) { return value.ir->type(value.id) == Type::F64; }

// Far below the rounding error of a matrix scaled to 1. Its square is so far above the smallest
// normal number that a term which is flushed to zero beside it does not matter.
double negligible(Real like) { return is_f64(like) ? 1e-140 : 1e-15; }

struct Square {
  int size;
  std::vector<Real> entries;

  Real& operator()(int row, int column) { return entries[row * size + column]; }
  Real operator()(int row, int column) const { return entries[row * size + column]; }
};

Square unpack(ir::Builder& ir, int size, ir::Ids ids) {
  Square result{size, {}};
  for (const ir::Id id : ids) result.entries.push_back({&ir, id});
  return result;
}

Value pack(const Square& square) {
  const Real first = square.entries[0];
  return generate(first.ir->type(first.id), Shape::matrix(square.size, square.size),
                  [&](std::uint32_t k) { return square.entries[k].id; });
}

Square identity(int size, Real like) {
  Square result{size, std::vector<Real>(size * size, like.like(0))};
  for (int k = 0; k < size; ++k) result(k, k) = like.like(1);
  return result;
}

// Scales the largest entry to 1, so that no square overflows, and gives the factor to undo it.
Real normalise(Square& a) {
  Real largest = a(0, 0).like(is_f64(a(0, 0)) ? 1e-307 : 1e-37);
  for (const Real entry : a.entries) largest = max(largest, abs(entry));
  const Real scale = 1 / largest;
  for (Real& entry : a.entries) entry = entry * scale;
  return largest;
}

struct Rotation {
  Real cosine;
  Real sine;

  // Turns (x, y) so that the direction (cosine, sine) becomes the first axis.
  void apply(Real& x, Real& y) const {
    const Real turned = cosine * x + sine * y;
    y = cosine * y - sine * x;
    x = turned;
  }
  void apply_to_columns(Square& a, int p, int q) const {
    for (int row = 0; row < a.size; ++row) apply(a(row, p), a(row, q));
  }
};

// The direction of (x, y), or the first axis if it has none.
Rotation direction(Real x, Real y) {
  const double tiny = negligible(x);
  const Real squared = x * x + y * y;
  const Real is_null = squared < tiny * tiny;
  const Real scale = rsqrt(where(is_null, x.like(1), squared));
  return {where(is_null, x.like(1), x * scale), where(is_null, x.like(0), y * scale)};
}

Real column_dot(const Square& a, int p, int q) {
  return a(0, p) * a(0, q) + a(1, p) * a(1, q) + a(2, p) * a(2, q);
}

// The smallest rotation that makes two columns orthogonal: tan 2t = 2 p.q / (p.p - q.q).
Rotation orthogonalising(const Square& a, int p, int q) {
  const Real difference = column_dot(a, p, p) - column_dot(a, q, q);
  const Real twice_dot = 2 * column_dot(a, p, q);
  const Real x = abs(difference) + negligible(difference);
  const Real y = where(difference < 0, -twice_dot, twice_dot);
  const Real half_scale = 0.5 * rsqrt(x * x + y * y);
  const Real cosine_squared = x * half_scale + 0.5;
  const Real secant = rsqrt(cosine_squared);
  return {cosine_squared * secant, y * half_scale * secant};
}

// Turns the columns of `b` until they are orthogonal, and gives the rotation that did it. Working
// on the columns, and not on their products, keeps small singular values accurate.
Square orthogonalise_columns(Square& b) {
  ir::Builder& ir = *b(0, 0).ir;
  const auto ids_of = [](const Square& first, const Square& second) {
    ir::Values ids;
    for (const Real entry : first.entries) ids.push_back(entry.id);
    for (const Real entry : second.entries) ids.push_back(entry.id);
    return ids;
  };
  Square v = identity(3, b(0, 0));
  const auto take = [&](ir::Ids ids) {
    b = unpack(ir, 3, ids.first(9));
    v = unpack(ir, 3, ids.last(9));
  };
  const int sweeps = is_f64(b(0, 0)) ? kSweepsInF64 : kSweepsInF32;
  ir::Values carried = ids_of(b, v);
  const ir::Id loop =
      ir.begin_for(ir::Values{ir.integer(Type::I32, 0), ir.integer(Type::I32, sweeps)}, carried);
  for (std::size_t k = 0; k < carried.size(); ++k) carried[k] = ir::Builder::argument(loop, k + 1);
  take(carried);
  for (const auto [p, q] : kPairs) {
    const Rotation rotation = orthogonalising(b, p, q);
    rotation.apply_to_columns(b, p, q);
    rotation.apply_to_columns(v, p, q);
  }
  take(ir.end_loop(ids_of(b, v)));
  return v;
}

// Puts longer columns first. Each swap negates a column, so that `v` stays a rotation.
void sort_columns(Square& b, Square& v) {
  std::array lengths{column_dot(b, 0, 0), column_dot(b, 1, 1), column_dot(b, 2, 2)};
  for (const auto [p, q] : kPairs) {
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
  const Real scale = normalise(b);
  Square v = orthogonalise_columns(b);
  sort_columns(b, v);
  // Givens rotations give an orthogonal U even where the columns vanish.
  Square u = identity(3, scale);
  for (const auto [p, q] : kPairs) {
    const Rotation rotation = direction(b(p, p), b(q, p));
    for (int column = p; column < 3; ++column) rotation.apply(b(p, column), b(q, column));
    rotation.apply_to_columns(u, p, q);
  }
  Square s = identity(3, scale);
  for (int k = 0; k < 3; ++k) s(k, k) = b(k, k) * scale;
  return {u, s, v};
}

// A 2x2 matrix is a scaled rotation plus a scaled reflection; the larger is its orthogonal factor.
std::array<Square, 2> scaled_polar_2d(const Square& a) {
  const Real one = a(0, 0).like(1);
  const Real sign = where(a(0, 0) * a(1, 1) < a(0, 1) * a(1, 0), -one, one);
  const auto [c, s] = direction(a(0, 0) + sign * a(1, 1), a(1, 0) - sign * a(0, 1));
  const Real shear = c * a(0, 1) + s * a(1, 1);
  return {Square{2, {c, -(sign * s), s, sign * c}},
          Square{2, {c * a(0, 0) + s * a(1, 0), shear, shear, sign * (c * a(1, 1) - s * a(0, 1))}}};
}

std::array<Square, 3> svd_2d(Square a) {
  const Real scale = normalise(a);
  auto [u, stretch] = scaled_polar_2d(a);
  const Real mean = 0.5 * (stretch(0, 0) + stretch(1, 1));
  const Real gap = 0.5 * (stretch(0, 0) - stretch(1, 1));
  const Real shear = stretch(0, 1);
  const Real radius = sqrt(gap * gap + shear * shear);
  // Of the two forms of the leading eigenvector, this takes the one that does not cancel.
  const Real is_second = gap < 0;
  const Rotation axis =
      direction(where(is_second, -shear, gap + radius), where(is_second, gap - radius, shear));
  axis.apply_to_columns(u, 0, 1);
  const Real zero = scale.like(0);
  return {u, Square{2, {(mean + radius) * scale, zero, zero, max(mean - radius, zero) * scale}},
          Square{2, {axis.cosine, -axis.sine, axis.sine, axis.cosine}}};
}

Square admit(KernelBuilder& kernel, const Value& matrix, Type type, std::string_view what) {
  require_square(matrix, what, 2, 3);
  if (!ir::is_float(type)) {
    type_error(fmt::format("{} computes in a float type, not {}", what, ir::name(type)));
  }
  const Value working = cast(kernel, matrix, type == Type::F16 ? Type::F32 : type);
  return unpack(kernel.ir(), static_cast<int>(matrix.shape.rows), working.ids);
}

}  // namespace

std::array<Value, 3> svd(KernelBuilder& kernel, const Value& matrix, Type type) {
  const Square a = admit(kernel, matrix, type, "svd");
  const auto [u, s, v] = a.size == 2 ? svd_2d(a) : svd_3d(a);
  return {cast(kernel, pack(u), type), cast(kernel, pack(s), type), cast(kernel, pack(v), type)};
}

std::array<Value, 2> polar_decompose(KernelBuilder& kernel, const Value& matrix, Type type) {
  Square a = admit(kernel, matrix, type, "polar_decompose");
  if (a.size == 2) {
    const Real scale = normalise(a);
    auto [rotation, stretch] = scaled_polar_2d(a);
    for (Real& entry : stretch.entries) entry = entry * scale;
    return {cast(kernel, pack(rotation), type), cast(kernel, pack(stretch), type)};
  }
  const auto [u, s, v] = svd_3d(a);
  Square stretched = v;
  for (int k = 0; k < 9; ++k) stretched.entries[k] = v.entries[k] * s(k % 3, k % 3);
  const Value v_transposed = transpose(pack(v));
  return {cast(kernel, matmul(kernel, pack(u), v_transposed), type),
          cast(kernel, matmul(kernel, pack(stretched), v_transposed), type)};
}

}  // namespace taichi_like::detail
