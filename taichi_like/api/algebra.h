// Vectors and matrices in a kernel: constructors, slices, reductions and linear algebra.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "taichi_like/api/operators.h"

namespace taichi_like {
namespace detail::api {

template <class A, class B>
constexpr void require_vectors() {
  static_assert(kKindOf<A>.rank == 1 && kKindOf<B>.rank == 1, "this function takes two vectors");
}

// Reduces the entries of `a` with `op`, after converting each to Scalar.
template <class Scalar, class T>
Expr<Scalar> reduced(std::string_view op, const Expr<T>& a) {
  return wrap<Scalar>(reduce_entries(op, node_as<Scalar>(a)));
}

template <class Result, class T>
Expr<Result> with_epsilon(Function function, const Expr<T>& a, const Expr<ScalarOf<T>>& epsilon) {
  require_float<T>();
  return wrap<Result>(apply_function(function, {node_of(a), node_of(epsilon)}));
}

}  // namespace detail::api

// A vector of all the parts' entries: vec(x, y), or vec(momentum, mass).
template <detail::api::Operand... Parts>
auto vec(const Parts&... parts) {
  using namespace detail::api;
  static_assert(((kKindOf<Parts>.rank < 2) && ...), "a vector is made of scalars and vectors");
  using Result = Vector<CommonScalar<Parts...>, (kKindOf<Parts>.size() + ...)>;
  return wrap<Result>(assemble(kKindOf<Result>, {node_of(parts)...}));
}

// The matrix with these vectors as its rows.
template <detail::api::Operand First, detail::api::Operand... Rest>
auto rows(const First& first, const Rest&... rest) {
  using namespace detail::api;
  static_assert(kKindOf<First>.rank == 1 && (kKindOf<Rest>.has_shape_of(kKindOf<First>) && ...),
                "the rows of a matrix are vectors of one size");
  using Result = Matrix<CommonScalar<First, Rest...>, 1 + sizeof...(Rest), kKindOf<First>.rows>;
  return wrap<Result>(assemble(kKindOf<Result>, {node_of(first), node_of(rest)...}));
}

// The square matrix with the vector along its diagonal.
template <class S, int N>
Expr<Matrix<S, N, N>> diag(const Expr<Vector<S, N>>& v) {
  return detail::api::wrap<Matrix<S, N, N>>(detail::api::diagonal_matrix(detail::api::node_of(v)));
}

// The first Count entries.
template <int Count, class S, int N>
Expr<Vector<S, Count>> head(const Expr<Vector<S, N>>& v) {
  using namespace detail::api;
  static_assert(Count <= N, "the vector has fewer entries");
  return wrap<Vector<S, Count>>(slice_of(node_of(v), 0, Count, {}));
}

// A row or a column of a matrix, as a vector.
template <class S, int Rows, int Columns>
Expr<Vector<S, Columns>> row(const Expr<Matrix<S, Rows, Columns>>& m, detail::api::Index<1> k) {
  using namespace detail::api;
  return wrap<Vector<S, Columns>>(slice_of(node_of(m), 1, Columns, k.node));
}
template <class S, int Rows, int Columns>
Expr<Vector<S, Rows>> column(const Expr<Matrix<S, Rows, Columns>>& m, detail::api::Index<1> k) {
  using namespace detail::api;
  return wrap<Vector<S, Rows>>(slice_of(node_of(m), 0, Rows, k.node));
}

// The sum, the minimum and the maximum of the entries. A sum is at least as wide as an int.
template <class T>
auto sum(const Expr<T>& a) {
  using namespace detail::api;
  return reduced<typename Promotion<ScalarOf<T>, int>::type>("+", a);
}
template <class T>
auto min(const Expr<T>& a) {
  return detail::api::reduced<detail::api::ScalarOf<T>>("min", a);
}
template <class T>
auto max(const Expr<T>& a) {
  return detail::api::reduced<detail::api::ScalarOf<T>>("max", a);
}

// Whether some entry, or every entry, is not zero.
template <class T>
Expr<bool> any(const Expr<T>& a) {
  return detail::api::reduced<bool>("|", a);
}
template <class T>
Expr<bool> all(const Expr<T>& a) {
  return detail::api::reduced<bool>("&", a);
}

// The inner product of two vectors.
template <class A, class B>
  requires detail::api::Operands<A, B>
auto dot(const A& a, const B& b) {
  detail::api::require_vectors<A, B>();
  return detail::api::product(a, b);
}

// A scalar for vectors of 2, a vector for vectors of 3.
template <class A, class B>
  requires detail::api::Operands<A, B>
auto cross(const A& a, const B& b) {
  using namespace detail::api;
  require_vectors<A, B>();
  constexpr int kSize = kKindOf<A>.rows;
  static_assert(kSize == kKindOf<B>.rows && (kSize == 2 || kSize == 3),
                "cross takes two vectors of 2, or two of 3");
  using Scalar = typename Promotion<CommonScalar<A, B>, int>::type;
  return wrap<std::conditional_t<kSize == 2, Scalar, Vector<Scalar, 3>>>(
      apply_function(Function::kCross, {node_as<Scalar>(a), node_as<Scalar>(b)}));
}

// The matrix whose entry (i, j) is a[i] * b[j].
template <class A, class B>
  requires detail::api::Operands<A, B>
auto outer_product(const A& a, const B& b) {
  using namespace detail::api;
  require_vectors<A, B>();
  using Scalar = typename Promotion<CommonScalar<A, B>, int>::type;
  return wrap<Matrix<Scalar, kKindOf<A>.rows, kKindOf<B>.rows>>(
      apply_function(Function::kOuterProduct, {node_as<Scalar>(a), node_as<Scalar>(b)}));
}

// The sum of the entries' squares.
template <class T>
auto norm_sqr(const Expr<T>& a) {
  using namespace detail::api;
  using Scalar = typename Promotion<ScalarOf<T>, int>::type;
  return wrap<Scalar>(apply_function(Function::kNormSquared, {node_as<Scalar>(a)}));
}

// The length, and its reciprocal. `epsilon` is added under the root.
template <class T>
auto norm(const Expr<T>& a, const Expr<detail::api::ScalarOf<T>>& epsilon = 0) {
  using namespace detail::api;
  return with_epsilon<ScalarOf<T>>(Function::kNorm, a, epsilon);
}
template <class T>
auto norm_inv(const Expr<T>& a, const Expr<detail::api::ScalarOf<T>>& epsilon = 0) {
  using namespace detail::api;
  return with_epsilon<ScalarOf<T>>(Function::kInverseNorm, a, epsilon);
}

// v / (norm(v) + epsilon).
template <class S, int N>
auto normalized(const Expr<Vector<S, N>>& v, const Expr<std::type_identity_t<S>>& epsilon = 0) {
  return detail::api::with_epsilon<Vector<S, N>>(detail::api::Function::kNormalized, v, epsilon);
}

// The transpose of a matrix.
template <class S, int Rows, int Columns>
auto transpose(const Expr<Matrix<S, Rows, Columns>>& m) {
  using namespace detail::api;
  return wrap<Matrix<S, Columns, Rows>>(apply_function(Function::kTranspose, {node_of(m)}));
}

// The sum of the diagonal.
template <class S, int N>
auto trace(const Expr<Matrix<S, N, N>>& m) {
  using namespace detail::api;
  using Scalar = typename Promotion<S, int>::type;
  return wrap<Scalar>(apply_function(Function::kTrace, {node_as<Scalar>(m)}));
}

// The determinant of a matrix of up to 4x4, and the inverse of one of up to 32x32.
template <class S, int N>
auto determinant(const Expr<Matrix<S, N, N>>& m) {
  using namespace detail::api;
  static_assert(N <= 4, "determinant takes a matrix of up to 4x4");
  using Scalar = typename Promotion<S, int>::type;
  return wrap<Scalar>(apply_function(Function::kDeterminant, {node_as<Scalar>(m)}));
}
template <class S, int N>
auto inverse(const Expr<Matrix<S, N, N>>& m) {
  using namespace detail::api;
  static_assert(N <= 32, "inverse takes a matrix of up to 32x32");
  require_float<S>();
  return wrap<Matrix<S, N, N>>(apply_function(Function::kInverse, {node_of(m)}));
}

// U, a diagonal S and V with m = U S V^T, the largest magnitude first.
template <class S, int N>
std::array<Expr<Matrix<S, N, N>>, 3> svd(const Expr<Matrix<S, N, N>>& m) {
  using namespace detail::api;
  static_assert(N == 2 || N == 3, "svd takes a 2x2 or 3x3 matrix");
  require_float<S>();
  using Factor = Matrix<S, N, N>;
  const auto [u, sigma, v] = singular_values(node_of(m));
  return {wrap<Factor>(u), wrap<Factor>(sigma), wrap<Factor>(v)};
}

// An orthogonal R and a symmetric S with m = R S.
template <class S, int N>
std::array<Expr<Matrix<S, N, N>>, 2> polar_decompose(const Expr<Matrix<S, N, N>>& m) {
  using namespace detail::api;
  static_assert(N == 2 || N == 3, "polar_decompose takes a 2x2 or 3x3 matrix");
  require_float<S>();
  const auto [rotation, stretch] = factor_pair(Factors::kPolar, node_of(m));
  return {wrap<Matrix<S, N, N>>(rotation), wrap<Matrix<S, N, N>>(stretch)};
}

// The x with m x = b, for a vector b or a matrix of right-hand sides.
template <class S, int N>
auto solve(const Expr<Matrix<S, N, N>>& m, const Expr<Vector<S, N>>& b) {
  using namespace detail::api;
  require_float<S>();
  return wrap<Vector<S, N>>(apply_function(Function::kSolve, {node_of(m), node_of(b)}));
}
template <class S, int N, int Sides>
auto solve(const Expr<Matrix<S, N, N>>& m, const Expr<Matrix<S, N, Sides>>& b) {
  using namespace detail::api;
  static_assert(Sides > 1, "solve takes one right-hand side as a vector");
  require_float<S>();
  return wrap<Matrix<S, N, Sides>>(apply_function(Function::kSolve, {node_of(m), node_of(b)}));
}

// The lower triangular L with m = L L^T, from the lower triangle of a positive definite m.
template <class S, int N>
auto cholesky(const Expr<Matrix<S, N, N>>& m) {
  using namespace detail::api;
  require_float<S>();
  return wrap<Matrix<S, N, N>>(apply_function(Function::kCholesky, {node_of(m)}));
}

// A Q with orthonormal columns and an upper triangular R, with m = Q R.
template <class S, int Rows, int Columns>
auto qr(const Expr<Matrix<S, Rows, Columns>>& m) {
  using namespace detail::api;
  require_float<S>();
  constexpr int kShorter = Rows < Columns ? Rows : Columns;
  const auto [q, r] = factor_pair(Factors::kQr, node_of(m));
  return std::pair{wrap<Matrix<S, Rows, kShorter>>(q), wrap<Matrix<S, kShorter, Columns>>(r)};
}

// The eigenvalues of a symmetric matrix, and its eigenvectors as columns. The values descend for a
// 2x2 matrix, and ascend for a larger one.
template <class S, int N>
auto sym_eig(const Expr<Matrix<S, N, N>>& m) {
  using namespace detail::api;
  require_float<S>();
  const auto [values, vectors] = factor_pair(Factors::kSymEig, node_of(m));
  return std::pair{wrap<Vector<S, N>>(values), wrap<Matrix<S, N, N>>(vectors)};
}

// The complex eigenvalues as rows, and the eigenvectors as columns. Real and imaginary parts
// alternate.
template <class S>
auto eig(const Expr<Matrix<S, 2, 2>>& m) {
  using namespace detail::api;
  require_float<S>();
  const auto [values, vectors] = factor_pair(Factors::kEig, node_of(m));
  return std::pair{wrap<Matrix<S, 2, 2>>(values), wrap<Matrix<S, 4, 2>>(vectors)};
}

// The nearest symmetric matrix with no eigenvalue below `least`.
template <class S, int N>
auto make_spd(const Expr<Matrix<S, N, N>>& m, const Expr<std::type_identity_t<S>>& least = 0) {
  using namespace detail::api;
  require_float<S>();
  return wrap<Matrix<S, N, N>>(apply_function(Function::kMakeSpd, {node_of(m), node_of(least)}));
}

}  // namespace taichi_like
