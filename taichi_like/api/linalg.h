// Iterative solvers of A x = b, where a kernel computes the products with A.
#pragma once

#include <functional>

#include "taichi_like/api/arrays.h"

namespace taichi_like {
namespace linalg {

enum class Method : std::uint8_t {
  kCg,        // for a symmetric positive definite matrix
  kBicgstab,  // for any regular one
  kGmres,     // likewise, with more memory, and a residual that never rises
};

struct Options {
  Method method = Method::kCg;
  double tolerance = 1e-6;  // for the norm of b - A x
  int max_iterations = 5000;
  int restart = 30;  // the most vectors that GMRES keeps
};

// kStalled means that the residual has stopped falling, and kBrokeDown that the matrix does not
// suit the method, or that a number is not finite.
enum class Ending : std::uint8_t { kConverged, kRanOut, kStalled, kBrokeDown };

struct [[nodiscard]] Outcome {
  Ending ending;
  int iterations;
  double residual;  // the norm of b - A x, computed afresh

  bool converged() const { return ending == Ending::kConverged; }
};

}  // namespace linalg

namespace detail::api {

using Product = std::function<void(const Storage& operand, const Storage& result)>;

TAICHI_LIKE_API linalg::Outcome run_solver(const Product& multiply, const Product& precondition,
                                           const Storage& b, const Storage& x,
                                           const linalg::Options& options, Where where);

template <class T, int Rank, class Operator>
Product product_of(const Operator& apply) {
  using Work = Ndarray<T, Rank>;
  static_assert(std::is_invocable_v<const Operator&, const Work&, const Work&>,
                "an operator is a Kernel of two Arrays like x, or a function of two such Ndarrays");
  static_assert(kKindOf<T>.is_float() && kKindOf<T>.type != Type::kF16,
                "a solver works in float or double");
  return [&apply](const Storage& operand, const Storage& result) {
    apply(Access::make_field<Work>(operand), Access::make_field<Work>(result));
  };
}

}  // namespace detail::api

namespace linalg {

// Improves the first guess `x`, which like `b` is a dense field or an ndarray. `multiply(v, Av)`
// gets two ndarrays of their shape.
template <class T, int Rank, class Operator>
Outcome solve(const Operator& multiply, const detail::api::HostAccess<T, Rank>& b,
              const detail::api::HostAccess<T, Rank>& x, const Options& options = {},
              detail::api::Where where = detail::api::Where::current()) {
  using namespace detail::api;
  return run_solver(product_of<T, Rank>(multiply), {}, Access::storage(b), Access::storage(x),
                    options, where);
}

// The same, where `precondition(r, z)` applies an approximation of the inverse of A.
template <class T, int Rank, class Operator, class Preconditioner>
Outcome solve(const Operator& multiply, const Preconditioner& precondition,
              const detail::api::HostAccess<T, Rank>& b, const detail::api::HostAccess<T, Rank>& x,
              const Options& options = {},
              detail::api::Where where = detail::api::Where::current()) {
  using namespace detail::api;
  return run_solver(product_of<T, Rank>(multiply), product_of<T, Rank>(precondition),
                    Access::storage(b), Access::storage(x), options, where);
}

}  // namespace linalg
}  // namespace taichi_like
