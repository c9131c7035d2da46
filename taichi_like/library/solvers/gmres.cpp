// Restarted GMRES, preconditioned from the right. The basis is made by modified Gram-Schmidt on the
// device, and the host keeps the small least-squares problem triangular with Givens rotations.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "taichi_like/library/solvers/iteration.h"

namespace taichi_like::detail::library {
namespace {

// A whole cycle that leaves more of the residual than this has stagnated.
constexpr double kLeastProgress = 1 - 1e-6;

void find_square(const Array& r) {
  const Ref total = var(0.0);
  r.for_each([&](const Expr& i) { total.atomic(ir::Op::Add, wide_dot(r[i], r[i])); });
  set_results(total);
}

// `operand` is where the operator reads the new vector.
void extend_basis(const Array& w, const Expr& size, const Array& next, const Array& operand) {
  w.for_each([&](const Expr& i) {
    const Expr scaled = w[i].get().to(Type::F64) * (1 / size);
    next[i] = scaled;
    operand[i] = scaled;
  });
}

// Takes the previous vector's part out of w, and measures the next one's. With no next vector, it
// measures w itself.
void orthogonalise(const Array& w, const std::vector<Array>& previous,
                   const std::vector<Array>& next, const Array& column, const Expr& row) {
  const Ref total = var(0.0);
  w.for_each([&](const Expr& i) {
    Expr rest = w[i];
    if (!previous.empty()) {
      rest = multiply_add(-column[row - 1].get().to(w.type()), previous[0][i], rest);
      w[i] = rest;
    }
    total.atomic(ir::Op::Add, wide_dot(rest, next.empty() ? rest : next[0][i].get()));
  });
  column[row] = total;
}

void add_multiple(const Array& sum, const Expr& factor, const Array& v, int is_first) {
  sum.for_each([&](const Expr& i) {
    const Expr term = factor * v[i];
    sum[i] = is_first != 0 ? term : term + sum[i];
  });
}

// min |beta e1 - H y| for a Hessenberg H that grows by a column at a time.
class LeastSquares {
 public:
  explicit LeastSquares(double beta) : side_{beta} {}

  int size() const { return static_cast<int>(columns_.size()); }
  double residual() const { return std::abs(side_.back()); }

  // Returns false, and changes nothing, if the column adds no direction.
  bool add(std::vector<double> column, double epsilon) {
    double length = 0;
    for (const double entry : column) length = std::hypot(length, entry);
    for (int k = 0; k < size(); ++k) rotate(rotations_[k], column[k], column[k + 1]);
    const double pivot = std::hypot(column[size()], column[size() + 1]);
    if (!(pivot > epsilon * length)) return false;
    rotations_.push_back({column[size()] / pivot, column[size() + 1] / pivot});
    column[size()] = pivot;
    side_.push_back(0);
    rotate(rotations_.back(), side_[size()], side_[size() + 1]);
    columns_.push_back(std::move(column));
    return true;
  }

  std::vector<double> solution() const {
    std::vector<double> y(side_.begin(), side_.end() - 1);
    for (int j = size() - 1; j >= 0; --j) {
      y[j] /= columns_[j][j];
      for (int i = 0; i < j; ++i) y[i] -= columns_[j][i] * y[j];
    }
    return y;
  }

 private:
  struct Rotation {
    double cosine, sine;
  };

  static void rotate(Rotation by, double& a, double& b) {
    const double first = by.cosine * a + by.sine * b;
    b = by.cosine * b - by.sine * a;
    a = first;
  }

  std::vector<std::vector<double>> columns_;
  std::vector<Rotation> rotations_;
  std::vector<double> side_;
};

class Gmres final : public Iteration {
 public:
  Gmres(Library& library, const System& system, int basis_size)
      : Iteration(library, system), basis_size_(basis_size) {}

  double restart() override {
    find_residual();
    const auto square = library_.run("find_square", kernel_of<find_square>, vector(kResidual))[0];
    return residual_ = std::sqrt(std::bit_cast<double>(square));
  }

  Outcome run(double goal, int most, const Watch& watch) override {
    if (watch) watch(0, residual_);
    for (int done = 0;;) {
      LeastSquares problem(residual_);
      const int limit = std::min(basis_size_, most - done);
      bool is_sound = true;
      while (is_sound && problem.size() < limit && problem.residual() > goal) {
        is_sound = extend(problem);
        if (is_sound && watch) watch(done + problem.size(), problem.residual());
      }
      update(problem.solution());
      done += problem.size();
      const auto ended = [&](Ending why) { return Outcome{why, done, problem.residual()}; };
      if (problem.residual() <= goal) return ended(Ending::kConverged);
      if (!is_sound) return ended(Ending::kBrokeDown);
      if (done == most) return ended(Ending::kRanOut);
      const double before = residual_;
      if (!(restart() < kLeastProgress * before)) return ended(Ending::kStalled);
    }
  }

 private:
  static constexpr int kPreconditioned = 3;

  // Preconditions the direction, and gives the number of the result.
  int preconditioned() {
    if (!is_preconditioned()) return kDirection;
    precondition(kDirection, kPreconditioned);
    return kPreconditioned;
  }

  bool extend(LeastSquares& problem) {
    const int j = problem.size();
    if (std::ssize(basis_) == j) basis_.push_back(library_.temporary_like(system_.x));
    // The product is reduced in the residual's place, since an operator may skip cells of its own.
    const Items w = vector(kResidual);
    library_.run("extend_basis", kernel_of<extend_basis>, w, j == 0 ? residual_ : rest_, basis_[j],
                 vector(kDirection));
    system_.multiply(preconditioned(), kProduct);
    library_.copy(vector(kProduct), w);
    const Items sums = library_.temporary(Type::F64, j + 2);
    const auto member = [&](int k) {
      return k < 0 || k > j ? std::vector<Items>{} : std::vector{basis_[k]};
    };
    for (int row = 0; row <= j + 1; ++row) {
      library_.run("orthogonalise", kernel_of<orthogonalise>, w, member(row - 1), member(row), sums,
                   row);
    }
    std::vector<double> column(j + 2);
    sums.owner->copy_to_host(column.data());
    column.back() = rest_ = std::sqrt(column.back());
    return problem.add(std::move(column), w.type == Type::F64
                                              ? std::numeric_limits<double>::epsilon()
                                              : std::numeric_limits<float>::epsilon());
  }

  void update(const std::vector<double>& y) {
    if (y.empty()) return;
    for (std::size_t k = 0; k < y.size(); ++k) {
      library_.run("add_multiple", kernel_of<add_multiple>, vector(kDirection), y[k], basis_[k],
                   Static(k == 0));
    }
    library_.run("add_multiple", kernel_of<add_multiple>, system_.x, 1.0, vector(preconditioned()),
                 Static(false));
  }

  int basis_size_;
  std::vector<Items> basis_;  // grows with the iterations
  double residual_ = 0;
  double rest_ = 0;  // the norm of the last product, once it is orthogonal to the basis
};

}  // namespace

std::unique_ptr<Iteration> gmres(Library& library, const System& system, int basis_size) {
  return std::make_unique<Gmres>(library, system, basis_size);
}

}  // namespace taichi_like::detail::library
