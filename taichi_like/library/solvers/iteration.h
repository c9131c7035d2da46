// What the Krylov methods share.
#pragma once

#include <memory>

#include "taichi_like/library/solvers/krylov.h"

namespace taichi_like::detail::library {

// One method, bound to its system.
class Iteration {
 public:
  using Watch = std::function<void(int iteration, double residual)>;

  Iteration(Library& library, const System& system) : library_(library), system_(system) {}
  virtual ~Iteration() = default;
  Iteration(const Iteration&) = delete;
  Iteration& operator=(const Iteration&) = delete;

  // Starts afresh from b - A x, and returns its norm.
  virtual double restart() = 0;
  // Improves x until the method's own idea of the residual meets the goal.
  virtual Outcome run(double goal, int most, const Watch& watch) = 0;

 protected:
  // The numbers of the work vectors that every method has.
  static constexpr int kResidual = 0;
  static constexpr int kDirection = 1;
  static constexpr int kProduct = 2;

  Items vector(int number);
  // Sets the residual vector, and overwrites the other two.
  void find_residual();
  bool is_preconditioned() const { return system_.weights || system_.precondition; }
  void precondition(int operand, int result);

  Library& library_;
  const System& system_;

 private:
  std::vector<Items> vectors_;
};

std::unique_ptr<Iteration> conjugate_gradients(Library& library, const System& system);
std::unique_ptr<Iteration> bicgstab(Library& library, const System& system);
std::unique_ptr<Iteration> gmres(Library& library, const System& system, int basis_size);

// In f64, in which squares of f32 neither vanish nor overflow.
inline Expr wide_dot(const Expr& a, const Expr& b) { return dot(a.to(Type::F64), b.to(Type::F64)); }

}  // namespace taichi_like::detail::library
