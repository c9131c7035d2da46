#include "taichi_like/library/solvers/cholesky.h"

#include <Eigen/SparseCholesky>
#include <algorithm>

namespace taichi_like::detail::library {

// Compressed rows are the transpose's compressed columns, so the lower half is its upper one. The
// factor can have more than 2^31 entries.
template <class Real>
struct SparseCholesky<Real>::State {
  using Matrix = Eigen::SparseMatrix<Real, Eigen::ColMajor, std::int64_t>;
  using Vector = Eigen::VectorX<Real>;

  Matrix matrix;
  Eigen::SimplicialLDLT<Matrix, Eigen::Upper> factors;
};

template <class Real>
SparseCholesky<Real>::SparseCholesky(std::span<const std::int32_t> starts,
                                     std::span<const std::int32_t> columns)
    : state_(std::make_unique<State>()) {
  auto& matrix = state_->matrix;
  matrix.resize(std::ssize(starts) - 1, std::ssize(starts) - 1);
  matrix.resizeNonZeros(std::ssize(columns));
  std::ranges::copy(starts, matrix.outerIndexPtr());
  std::ranges::copy(columns, matrix.innerIndexPtr());
  matrix.coeffs().setZero();
  state_->factors.analyzePattern(matrix);
}

template <class Real>
SparseCholesky<Real>::~SparseCholesky() = default;

template <class Real>
std::vector<Real> SparseCholesky<Real>::factorise(std::span<const Real> values) {
  auto& [matrix, factors] = *state_;
  std::ranges::copy(values, matrix.valuePtr());
  factors.factorize(matrix);
  if (factors.info() != Eigen::Success) return {};
  const typename State::Vector pivots = factors.permutationPinv() * factors.vectorD();
  return {pivots.begin(), pivots.end()};
}

template <class Real>
void SparseCholesky<Real>::solve(std::span<Real> vector) const {
  Eigen::Map<typename State::Vector> entries(vector.data(), std::ssize(vector));
  entries = state_->factors.solve(typename State::Vector(entries));
}

template class SparseCholesky<float>;
template class SparseCholesky<double>;

}  // namespace taichi_like::detail::library
