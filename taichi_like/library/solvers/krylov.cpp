// A recursively updated residual drifts away from b - A x, so only a freshly computed one decides
// the outcome. If that falls short, the method starts again from it.
#include "taichi_like/library/solvers/krylov.h"

#include <algorithm>
#include <cmath>

#include "taichi_like/library/solvers/iteration.h"

namespace taichi_like::detail::library {
namespace {

// A restart aims this far below its first residual, or below the tolerance if that is nearer.
constexpr double kRestartFraction = 1.0 / 16;
constexpr double kRestartMargin = 0.5;
constexpr int kShortestRestart = 16;    // iterations that each may take
constexpr double kLeastProgress = 0.9;  // a restart that leaves more of the residual is the last

void zero(const Array& vector) {
  vector.for_each([&](const Expr& i) { vector[i] = 0; });
}

void subtract(const Array& b, const Array& product, const Array& residual) {
  residual.for_each([&](const Expr& i) { residual[i] = b[i] - product[i]; });
}

void weigh(const Array& operand, const Array& weights, const Array& result) {
  result.for_each([&](const Expr& i) { result[i] = operand[i] * weights[i]; });
}

Ending final_ending(const Outcome& last, const Effort& effort) {
  if (!std::isfinite(last.residual)) return Ending::kBrokeDown;
  if (last.residual <= effort.tolerance) return Ending::kConverged;
  if (last.iterations == effort.most_iterations) return Ending::kRanOut;
  return last.ending == Ending::kConverged ? Ending::kStalled : last.ending;
}

}  // namespace

Items Iteration::vector(int number) {
  while (std::ssize(vectors_) <= number) {
    vectors_.push_back(system_.vector(static_cast<int>(vectors_.size())));
    // An operator may skip cells, such as those outside a fluid.
    library_.run("clear_vector", kernel_of<zero>, vectors_.back());
  }
  return vectors_[number];
}

void Iteration::find_residual() {
  const Items residual = vector(kResidual);
  const Items product = vector(kProduct);
  if (system_.find_residual) return system_.find_residual(kResidual);
  library_.copy(system_.x, vector(kDirection));
  library_.run("clear_vector", kernel_of<zero>, product);
  system_.multiply(kDirection, kProduct);
  library_.run("find_residual", kernel_of<subtract>, system_.b, product, residual);
}

void Iteration::precondition(int operand, int result) {
  const Items target = vector(result);
  if (!system_.weights) return system_.precondition(operand, result);
  library_.run("weigh", kernel_of<weigh>, vector(operand), *system_.weights, target);
}

Outcome solve(Library& library, Method method, const System& system, const Effort& effort) {
  const std::unique_ptr<Iteration> iteration =
      method == Method::kCg         ? conjugate_gradients(library, system)
      : method == Method::kBicgstab ? bicgstab(library, system)
                                    : gmres(library, system, effort.restart);
  Outcome now{Ending::kRanOut, 0, iteration->restart()};
  const auto is_short = [&] {
    return now.residual > effort.tolerance && std::isfinite(now.residual) &&
           now.iterations < effort.most_iterations;
  };
  const Iteration::Watch show = [&](int step, double residual) {
    if (step > 0 || now.iterations == 0) effort.watch(now.iterations + step, residual);
  };
  const auto run = [&](double goal, int limit) {
    const Outcome own =
        iteration->run(goal, std::min(limit, effort.most_iterations - now.iterations),
                       effort.watch ? show : nullptr);
    now.iterations += own.iterations;
    now.residual = iteration->restart();
    return own.ending;
  };
  if (is_short()) now.ending = run(effort.tolerance, effort.most_iterations);
  // Correcting the drift takes fewer iterations than the solve did, unless the matrix is singular.
  const int limit = now.ending == Ending::kConverged ? std::max(now.iterations, kShortestRestart)
                                                     : effort.most_iterations;
  while (is_short() && now.iterations > 0) {
    const Items kept = library.temporary_like(system.x);
    const double before = now.residual;
    library.copy(system.x, kept);
    run(std::max(kRestartMargin * effort.tolerance, kRestartFraction * before), limit);
    if (!(now.residual <= before)) {
      library.copy(kept, system.x);
      now.residual = before;
    }
    if (now.residual > kLeastProgress * before) break;
  }
  now.ending = final_ending(now, effort);
  return now;
}

}  // namespace taichi_like::detail::library
