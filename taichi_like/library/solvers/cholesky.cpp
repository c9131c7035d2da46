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

  struct Factors : Eigen::SimplicialLDLT<Matrix, Eigen::Upper> {
    using Eigen::SimplicialLDLT<Matrix, Eigen::Upper>::m_nonZerosPerCol;
  };

  Matrix matrix;
  Factors factors;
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
std::vector<std::int64_t> SparseCholesky<Real>::order() const {
  const auto& rows = state_->factors.permutationPinv().indices();
  return {rows.begin(), rows.end()};
}

template <class Real>
double SparseCholesky<Real>::density() const {
  const Eigen::VectorXd lengths = state_->factors.m_nonZerosPerCol.template cast<double>();
  return lengths.squaredNorm() / std::max(lengths.sum(), 1.0);
}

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
