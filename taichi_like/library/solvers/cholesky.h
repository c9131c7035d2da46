// A sparse L D L^T factorisation on the host, by Eigen. It does not pivot, so it suits definite
// matrices.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace taichi_like::detail::library {

template <class Real>
class SparseCholesky {
 public:
  // Finds a fill-reducing order and the factor's pattern, for a symmetric matrix in compressed
  // rows. Only the entries on and below the diagonal are used.
  SparseCholesky(std::span<const std::int32_t> starts, std::span<const std::int32_t> columns);
  ~SparseCholesky();

  // The row that is eliminated at each step.
  std::vector<std::int64_t> order() const;
  // The mean length of the factor's column that holds an entry, which is the work for each entry.
  double density() const;

  // Takes a value for each of the pattern's entries. Returns the pivots, each at the index of its
  // row, or nothing if one is zero.
  std::vector<Real> factorise(std::span<const Real> values);
  // Turns a right side into the solution.
  void solve(std::span<Real> vector) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

extern template class SparseCholesky<float>;
extern template class SparseCholesky<double>;

}  // namespace taichi_like::detail::library
