// Conjugate gradients and BiCGSTAB. The kernels test convergence themselves, and do nothing once it
// is reached, so the host can queue many iterations without waiting.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "taichi_like/library/solvers/iteration.h"

namespace taichi_like::detail::library {
namespace {

// The places in the state. kRr and those after it are sums, which each iteration clears.
enum Place : std::uint8_t { kStatus, kPq, kIterations, kSquare, kGoal, kRho, kRr, kRz, kTs, kTt };
static_assert(kStatus == kSolverStatus && kPq == kSolverProjection && kTt + 1 == kSolverStateSize);
enum Status : std::uint8_t { kRunning, kConverged, kBrokeDown };

// On a GPU: iterations between convergence checks, at first and in the graph that long solves
// build.
constexpr int kShortBatch = 4;
constexpr int kLongBatch = 16;
constexpr int kLongSolve = 48;

using Optional = std::vector<Array>;  // one or none

Expr is_finite(const Expr& x) { return abs(x) < std::numeric_limits<double>::infinity(); }
Expr is_usable(const Expr& divisor) { return unequal(divisor, 0) & is_finite(divisor); }

class State {
 public:
  State(const Array& values) : values_(values) {}  // NOLINT(google-explicit-constructor)

  Ref operator[](Place place) const { return values_[int{place}]; }
  void add(Place place, const Expr& a, const Expr& b) const {
    (*this)[place].atomic(ir::Op::Add, wide_dot(a, b));
  }
  Expr is_running() const { return equal((*this)[kStatus], int{kRunning}); }
  Expr alpha(Type type) const { return ((*this)[kRho] / (*this)[kPq]).to(type); }
  Expr can_step(Type type) const { return is_running() & is_usable(alpha(type)); }
  Expr omega() const { return quotient((*this)[kTs], (*this)[kTt]); }

  // Tests the new residual for convergence or breakdown, and clears the sums.
  void judge(const Expr& can_go_on) const {
    const State& s = *this;
    const Expr is_sound = can_go_on & is_usable(s[kRr]) & is_usable(s[kRz]);
    s[kStatus] = select((s[kRr] <= s[kGoal]) & is_finite(s[kRr]), int{kConverged},
                        select(is_sound, int{kRunning}, int{kBrokeDown}));
    s[kSquare] = s[kRr];
    s[kRho] = s[kRz];
    for (const Place place : {kPq, kRr, kRz, kTs, kTt}) s[place] = 0;
  }

  void finish_iteration(Type type, const Expr& can_go_on) const {
    const auto count = [&] {
      (*this)[kIterations] += 1;
      judge(can_go_on);
    };
    if_(is_running(),
        [&] { if_(can_step(type), count, [&] { (*this)[kStatus] = int{kBrokeDown}; }); });
  }

 private:
  Array values_;
};

Expr weighed(const Expr& r, const Optional& weights, const Expr& i) {
  return weights.empty() ? r : r * weights[0][i];
}

// Sets the first direction from z, and returns the residual's square.
void start(const Array& r, const Array& z, const Array& p, const State& s) {
  for (int place = 0; place < kSolverStateSize; ++place) s[static_cast<Place>(place)] = 0;
  r.for_each([&](const Expr& i) {
    p[i] = z[i];
    s.add(kRr, r[i], r[i]);
    s.add(kRz, r[i], z[i]);
  });
  set_results(s[kRr]);
}

void aim(const State& s, const Expr& goal) {
  s[kGoal] = goal * goal;
  s.judge(1);
}

void project(const Array& p, const Array& q, const State& s) {
  p.for_each([&](const Expr& i) { s.add(kPq, p[i], q[i]); });
}

void cg_advance(const Array& x, const Array& r, const Array& p, const Array& q,
                const Optional& weights, const State& s, int sums_rz) {
  r.for_each([&](const Expr& i) {
    if_(s.can_step(r.type()), [&] {
      x[i] = multiply_add(s.alpha(r.type()), p[i], x[i]);
      const Expr residual = multiply_add(-s.alpha(r.type()), q[i], r[i]);
      r[i] = residual;
      s.add(kRr, residual, residual);
      if (sums_rz != 0) s.add(kRz, residual, weighed(residual, weights, i));
    });
  });
}

void cg_turn(const Array& z, const Optional& weights, const Array& p, const State& s) {
  p.for_each([&](const Expr& i) {
    const Expr beta = (s[kRz] / s[kRho]).to(p.type());
    if_(s.is_running(), [&] { p[i] = multiply_add(beta, p[i], weighed(z[i], weights, i)); });
  });
  s.finish_iteration(p.type(), 1);
}

void cg_step(const Array& x, const Array& r, const Array& p, const Array& q,
             const Optional& weights, const State& s) {
  cg_advance(x, r, p, q, weights, s, 1);
  cg_turn(r, weights, p, s);
}

void cg_turn_preconditioned(const Array& r, const Array& z, const Array& p, const State& s) {
  r.for_each([&](const Expr& i) { s.add(kRz, r[i], z[i]); });
  cg_turn(z, {}, p, s);
}

void bicgstab_half_step(const Array& r, const Array& v, const State& s) {
  r.for_each([&](const Expr& i) {
    if_(s.can_step(r.type()), [&] { r[i] = multiply_add(-s.alpha(r.type()), v[i], r[i]); });
  });
}

// `operands` are the preconditioned p and r, if there is a preconditioner.
void bicgstab_step(const Array& x, const Array& r, const Array& first, const Array& p,
                   const Array& v, const Array& t, const std::vector<Array>& operands,
                   const State& s) {
  const Type type = r.type();
  const Array& y = operands.empty() ? p : operands[0];
  const Array& z = operands.empty() ? r : operands[1];
  r.for_each([&](const Expr& i) {
    s.add(kTs, t[i], r[i]);
    s.add(kTt, t[i], t[i]);
  });
  r.for_each([&](const Expr& i) {
    if_(s.can_step(type), [&] {
      x[i] = multiply_add(s.omega().to(type), z[i], multiply_add(s.alpha(type), y[i], x[i]));
      const Expr residual = multiply_add(-s.omega().to(type), t[i], r[i]);
      r[i] = residual;
      s.add(kRr, residual, residual);
      s.add(kRz, residual, first[i]);
    });
  });
  r.for_each([&](const Expr& i) {
    const Expr beta = (s[kRz] / (s[kPq] * s.omega())).to(type);
    if_(s.is_running(),
        [&] { p[i] = multiply_add(beta, multiply_add(-s.omega().to(type), v[i], p[i]), r[i]); });
  });
  s.finish_iteration(type, is_usable(s.omega()));
}

class Recurrence : public Iteration {
 public:
  using Iteration::Iteration;

  Outcome run(double goal, int most, const Watch& watch) final {
    library_.run("aim", kernel_of<aim>, system_.state, goal);
    const bool is_batched = !watch && library_.on_gpu();
    const auto steps = [&](int count) {
      for (int k = 0; k < count; ++k) step();
    };
    Body replay;
    for (int done = 0; done < most;) {
      if (done > 0 || !is_batched) {
        const Outcome now = outcome();
        if (watch) watch(now.iterations, now.residual);
        if (now.ending != Ending::kRanOut) break;
      }
      if (is_batched && system_.record && done == kLongSolve)
        replay = system_.record([&] { steps(kLongBatch); });
      const bool replays = replay && kLongBatch <= most - done;
      const int count = replays ? kLongBatch : std::min(is_batched ? kShortBatch : 1, most - done);
      replays ? replay() : steps(count);
      done += count;
    }
    return outcome();
  }

 protected:
  virtual void step() = 0;

  double start_along(int direction) {
    return std::sqrt(std::bit_cast<double>(library_.run("start", kernel_of<start>,
                                                        vector(kResidual), vector(direction),
                                                        vector(kDirection), system_.state)[0]));
  }

 private:
  Outcome outcome() const {
    std::array<double, kSolverStateSize> s{};
    system_.state.owner->copy_to_host(s.data());
    const Ending ending = s[kStatus] == int{kRunning}     ? Ending::kRanOut
                          : s[kStatus] == int{kConverged} ? Ending::kConverged
                                                          : Ending::kBrokeDown;
    return {ending, static_cast<int>(s[kIterations]), std::sqrt(s[kSquare])};
  }
};

class Cg final : public Recurrence {
 public:
  using Recurrence::Recurrence;

  double restart() override {
    find_residual();
    vector(kDirection);
    if (!is_preconditioned()) return start_along(kResidual);
    // Weights need no vector of their own after this.
    const int z = system_.weights ? kProduct : kPreconditioned;
    precondition(kResidual, z);
    return start_along(z);
  }

 private:
  static constexpr int kPreconditioned = 3;

  void step() override {
    const Items& s = system_.state;
    const Items r = vector(kResidual);
    const Items p = vector(kDirection);
    const Items q = vector(kProduct);
    if (system_.multiply_and_project) {
      system_.multiply_and_project(kDirection, kProduct);
    } else {
      system_.multiply(kDirection, kProduct);
      library_.run("project", kernel_of<project>, p, q, s);
    }
    std::vector<Items> weights;
    if (system_.weights) weights.push_back(*system_.weights);
    if (!system_.precondition) {
      library_.run("cg_step", kernel_of<cg_step>, system_.x, r, p, q, weights, s);
      return;
    }
    library_.run("cg_advance", kernel_of<cg_advance>, system_.x, r, p, q, weights, s, Static(0));
    precondition(kResidual, kPreconditioned);
    library_.run("cg_turn", kernel_of<cg_turn_preconditioned>, r, vector(kPreconditioned), p, s);
  }
};

// Preconditioned from the right, so that its residual is the system's own.
class Bicgstab final : public Recurrence {
 public:
  using Recurrence::Recurrence;

  double restart() override {
    find_residual();
    library_.copy(vector(kResidual), vector(kFirst));
    return start_along(kResidual);
  }

 private:
  static constexpr int kSecondProduct = 3;
  static constexpr int kFirst = 4;
  static constexpr int kOperands = 5;  // and 6

  void step() override {
    std::vector<Items> operands;
    const auto multiply = [&](int operand, int result) {
      if (!is_preconditioned()) return system_.multiply(operand, result);
      const int spare = kOperands + static_cast<int>(operands.size());
      precondition(operand, spare);
      system_.multiply(spare, result);
      operands.push_back(vector(spare));
    };
    const Items& s = system_.state;
    const Items r = vector(kResidual);
    const Items v = vector(kProduct);
    multiply(kDirection, kProduct);
    library_.run("project", kernel_of<project>, vector(kFirst), v, s);
    library_.run("bicgstab_half_step", kernel_of<bicgstab_half_step>, r, v, s);
    multiply(kResidual, kSecondProduct);
    library_.run("bicgstab_step", kernel_of<bicgstab_step>, system_.x, r, vector(kFirst),
                 vector(kDirection), v, vector(kSecondProduct), operands, s);
  }
};

}  // namespace

std::unique_ptr<Iteration> conjugate_gradients(Library& library, const System& system) {
  return std::make_unique<Cg>(library, system);
}

std::unique_ptr<Iteration> bicgstab(Library& library, const System& system) {
  return std::make_unique<Bicgstab>(library, system);
}

}  // namespace taichi_like::detail::library
