// Iterative solvers of linear systems. A front end supplies the vectors and the products with the
// matrix, so the matrix may be stored or may be a user's kernel.
#pragma once

#include <optional>

#include "taichi_like/library/library.h"

namespace taichi_like::detail::library {

enum class Method : std::uint8_t { kCg, kBicgstab, kGmres };
enum class Ending : std::uint8_t { kConverged, kRanOut, kStalled, kBrokeDown };

struct Outcome {
  Ending ending;
  int iterations;
  double residual;  // the norm of b - A x
};

// A solve keeps its scalars on the device, in a list of so many f64.
inline constexpr int kSolverStateSize = 10;
// Two places in it. The status is zero while the iterations go on.
inline constexpr int kSolverStatus = 0;
inline constexpr int kSolverProjection = 1;

// The operators name work vectors by their numbers.
using Operator = std::function<void(int operand, int result)>;

struct System {
  Items b;
  Items x;  // the first guess, and then the solution. It must not overlap b.
  Items state;
  // Gives the work vector with a number, which is like x. Numbers count up from 0.
  std::function<Items(int)> vector;
  Operator multiply;

  // At most one preconditioner: factors for the residual's entries, or an approximate inverse.
  std::optional<Items> weights = {};
  Operator precondition = {};

  // ---- Shortcuts, which are optional.
  // While the status is zero: multiplies, and adds operand . result to the projection.
  Operator multiply_and_project = {};
  // Sets a work vector to b - A x, more accurately than `multiply` would.
  std::function<void(int result)> find_residual = {};
  // Captures the body's launches, and gives what replays them. It may give nothing.
  std::function<Body(const Body&)> record = {};
};

struct Effort {
  double tolerance;  // for the norm of b - A x
  int most_iterations;
  int restart = 30;  // the size of GMRES's basis
  std::function<void(int iteration, double residual)> watch = {};
};

// Iterates until the real residual meets the tolerance, or stops falling, or the iterations run
// out.
Outcome solve(Library& library, Method method, const System& system, const Effort& effort);

}  // namespace taichi_like::detail::library
