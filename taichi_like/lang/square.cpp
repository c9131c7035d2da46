#include "taichi_like/lang/square.h"

#include <fmt/format.h>

#include <limits>

#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/matrix.h"

namespace taichi_like::detail {
namespace {

using ir::Type;

// Jacobi's method converges quadratically; these reach rounding error on the hardest matrices.
constexpr int kSweepsInF32 = 4;
constexpr int kSweepsInF64 = 5;

bool is_f64(Real value) { return value.ir->type(value.id) == Type::F64; }

}  // namespace

Value in_working_type(KernelBuilder& kernel, const Value& matrix, Type type,
                      std::string_view what) {
  if (!ir::is_float(type)) {
    type_error(fmt::format("{} computes in a float type, not {}", what, ir::name(type)));
  }
  return cast(kernel, matrix, type == Type::F16 ? Type::F32 : type);
}

void swap_if(Real condition, Real& a, Real& b) {
  const Real first = a;
  a = where(condition, b, first);
  b = where(condition, first, b);
}

double rounding_error(Real like) {
  return is_f64(like) ? std::numeric_limits<double>::epsilon()
                      : std::numeric_limits<float>::epsilon();
}

Real multiply_add(Real a, Real b, Real c) {
  return a.ir->signature().fast_math ? Real{a.ir, a.ir->fma(a.id, b.id, c.id)} : a * b + c;
}

double negligible(Real like) { return is_f64(like) ? 1e-140 : 1e-15; }

Square Square::identity(int size, Real like) {
  Square result{size, std::vector<Real>(static_cast<std::size_t>(size) * size, like.like(0))};
  for (int k = 0; k < size; ++k) result(k, k) = like.like(1);
  return result;
}

Square Square::of(ir::Builder& ir, int size, ir::Ids ids) {
  Square result{size, {}};
  for (const ir::Id id : ids) result.entries.push_back({&ir, id});
  return result;
}

Square Square::admit(KernelBuilder& kernel, const Value& matrix, Type type, std::string_view what,
                     std::uint32_t largest) {
  require_square(matrix, what, 2, largest);
  const Value working = in_working_type(kernel, matrix, type, what);
  return of(kernel.ir(), static_cast<int>(matrix.shape.rows), working.ids);
}

Value Square::value() const {
  return generate(entries[0].ir->type(entries[0].id), Shape::matrix(size, size),
                  [&](std::uint32_t k) { return entries[k].id; });
}

Square Square::transposed() const {
  Square result = *this;
  for (int k = 0; k < size * size; ++k) result.entries[k] = (*this)(k % size, k / size);
  return result;
}

Square Square::operator*(const Square& other) const {
  Square product = *this;
  for (int row = 0; row < size; ++row) {
    for (int column = 0; column < size; ++column) {
      Real sum = (*this)(row, 0) * other(0, column);
      for (int k = 1; k < size; ++k) sum = multiply_add((*this)(row, k), other(k, column), sum);
      product(row, column) = sum;
    }
  }
  return product;
}

void Square::mirror_upper() {
  for (int p = 0; p < size; ++p) {
    for (int q = p + 1; q < size; ++q) (*this)(q, p) = (*this)(p, q);
  }
}

Real Square::normalise() {
  // Clamping to [least, 1 / least] keeps both the scale and its inverse from being flushed to zero.
  const double least = is_f64(entries[0]) ? 1e-307 : 1e-37;
  Real largest = entries[0].like(least);
  for (const Real entry : entries) largest = max(largest, abs(entry));
  largest = largest.apply(ir::Op::Min, largest.like(1 / least));
  const Real scale = 1 / largest;
  for (Real& entry : entries) entry = entry * scale;
  return largest;
}

Rotation Rotation::towards(Real x, Real y) {
  const double tiny = negligible(x);
  const Real squared = multiply_add(x, x, y * y);
  const Real is_null = squared < tiny * tiny;
  const Real scale = rsqrt(where(is_null, x.like(1), squared));
  return {where(is_null, x.like(1), x * scale), where(is_null, x.like(0), y * scale)};
}

// tan 2t = 2 off_diagonal / (first - second).
Rotation Rotation::diagonalising(Real first, Real second, Real off_diagonal) {
  const Real difference = first - second;
  const Real twice = 2 * off_diagonal;
  const Real x = abs(difference) + negligible(difference);
  const Real y = where(difference < 0, -twice, twice);
  const Real half_scale = 0.5 * rsqrt(multiply_add(x, x, y * y));
  const Real cosine_squared = multiply_add(x, half_scale, x.like(0.5));
  const Real secant = rsqrt(cosine_squared);
  return {cosine_squared * secant, y * half_scale * secant};
}

void Rotation::apply(Real& x, Real& y) const {
  const Real turned = multiply_add(cosine, x, sine * y);
  y = multiply_add(-sine, x, cosine * y);
  x = turned;
}

void Rotation::apply_to_columns(Square& a, int p, int q) const {
  for (int row = 0; row < a.size; ++row) apply(a(row, p), a(row, q));
}

void Rotation::annihilate(Square& a, Square& v, int p, int q) const {
  apply_to_columns(a, p, q);
  apply(a(p, p), a(q, p));
  apply(a(p, q), a(q, q));
  a(p, q) = a(q, p) = a(p, q).like(0);
  for (int other = 0; other < a.size; ++other) {
    a(p, other) = a(other, p);
    a(q, other) = a(other, q);
  }
  apply_to_columns(v, p, q);
}

void order_pair(std::vector<Real>& values, Square& vectors, int p, int q) {
  const Real swaps = values[q] < values[p];
  swap_if(swaps, values[p], values[q]);
  for (int row = 0; row < vectors.size; ++row) swap_if(swaps, vectors(row, p), vectors(row, q));
}

Square jacobi_sweeps(Square& a, void (*turn)(Square& a, Square& v, int p, int q)) {
  ir::Builder& ir = *a(0, 0).ir;
  Square v = Square::identity(3, a(0, 0));
  const auto state = [&] {
    ir::Values ids;
    for (const Real entry : a.entries) ids.push_back(entry.id);
    for (const Real entry : v.entries) ids.push_back(entry.id);
    return ids;
  };
  const auto take = [&](ir::Ids ids) {
    a = Square::of(ir, 3, ids.first(9));
    v = Square::of(ir, 3, ids.last(9));
  };
  const int sweeps = is_f64(a(0, 0)) ? kSweepsInF64 : kSweepsInF32;
  ir::Values carried = state();
  const ir::Id loop =
      ir.begin_for(ir::Values{ir.integer(Type::I32, 0), ir.integer(Type::I32, sweeps)}, carried);
  for (std::size_t k = 0; k < carried.size(); ++k) carried[k] = ir::Builder::argument(loop, k + 1);
  take(carried);
  for (const auto [p, q] : kAxisPairs) turn(a, v, p, q);
  take(ir.end_loop(state()));
  return v;
}

}  // namespace taichi_like::detail
