#include "taichi_like/lang/elimination.h"

#include <fmt/format.h>

#include <algorithm>

#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/factor_derivatives.h"
#include "taichi_like/lang/matrix.h"
#include "taichi_like/lang/messages.h"
#include "taichi_like/lang/square.h"
#include "taichi_like/lang/table.h"

namespace taichi_like::detail {
namespace {

using ir::Op;
using ir::Type;
using Position = Table::Position;

struct Solution {
  Value x;
  Value upper;  // has the pivots on its diagonal
};

// Gaussian elimination, with the largest entry of each column as its pivot. Rows are swapped by
// selects, so that every lane uses the same indices.
Solution eliminate(ir::Builder& ir, const Value& matrix, const Value& right) {
  const TableLoops loops(ir, matrix.shape);
  const Position first = loops.at(0);
  const Position size = loops.at(matrix.shape.rows);
  const Position sides = loops.at(right.shape.columns);
  Table a(ir, matrix);
  Table x(ir, right);
  // Visits the columns of `a` from `begin`, and those of `x`.
  const auto along_row = [&](Position begin, const auto& visit) {
    loops.each(begin, size, [&](Position column) { visit(a, column); });
    loops.each(first, sides, [&](Position column) { visit(x, column); });
  };
  loops.each(first, size, [&](Position k) {
    loops.each(loops.after(k), size, [&](Position row) {
      const Real swaps = abs(a(k, k)) < abs(a(row, k));
      along_row(k, [&](Table& table, Position column) {
        Real upper = table(k, column);
        Real lower = table(row, column);
        swap_if(swaps, upper, lower);
        table.set(k, column, upper);
        table.set(row, column, lower);
      });
    });
    loops.each(loops.after(k), size, [&](Position row) {
      const Real factor = a(row, k) / a(k, k);
      along_row(loops.after(k), [&](Table& table, Position column) {
        table.set(row, column, table(row, column) - factor * table(k, column));
      });
    });
  });
  loops.backwards(matrix.shape.rows, [&](Position k) {
    loops.each(loops.after(k), size, [&](Position known) {
      loops.each(first, sides,
                 [&](Position side) { x.set(k, side, x(k, side) - a(k, known) * x(known, side)); });
    });
    loops.each(first, sides, [&](Position side) { x.set(k, side, x(k, side) / a(k, k)); });
  });
  return {x.value(), a.value()};
}

Value identity_like(ir::Builder& ir, const Value& matrix) {
  return Square::identity(static_cast<int>(matrix.shape.rows), {&ir, matrix.ids[0]}).value();
}

// The adjoint of the loops would keep every step, so they get the derivative of a formula instead.
bool has_formula(const Value& matrix) {
  return matrix.shape.rows > kLargestUnrolled && matrix.shape.rows == matrix.shape.columns;
}

Value constant(ir::Builder& ir, const Value& x) {
  return generate(x.type, x.shape, [&](std::uint32_t k) { return ir.detach(x.ids[k]); });
}

Square square_of(ir::Builder& ir, const Value& x) {
  return Square::of(ir, static_cast<int>(x.shape.rows), x.ids);
}

Square inverse_of(ir::Builder& ir, const Value& x) {
  return square_of(ir, eliminate(ir, x, identity_like(ir, x)).x);
}

Solution solve_system(ir::Builder& ir, const Value& matrix, const Value& right) {
  if (!has_formula(matrix)) return eliminate(ir, matrix, right);
  const Value identity = identity_like(ir, matrix);
  Solution found = eliminate(ir, constant(ir, matrix), constant(ir, right));
  const Value inverse =
      right.ids == identity.ids ? found.x : eliminate(ir, constant(ir, matrix), identity).x;
  found.x = with_solution_derivative(ir, found.x, inverse, matrix, right);
  return found;
}

// Whether `test` holds for any entry of the diagonal.
template <class Test>
ir::Id any_on_diagonal(ir::Builder& ir, const Value& matrix, const Test& test) {
  ir::Id found = ir.boolean(false);
  for (std::uint32_t k = 0; k < matrix.shape.rows; ++k)
    found = ir.binary(Op::Or, found, test(Real{&ir, matrix.at(k, k)}).id);
  return found;
}

// Householder's QR. Reflection k is I - weight v v^T, and its v replaces column k from row k down.
class Reflections {
 public:
  Reflections(ir::Builder& ir, const Value& matrix)
      : ir_(ir),
        loops_(ir, matrix.shape),
        steps_(std::min(matrix.shape.rows, matrix.shape.columns)),
        rows_(loops_.at(matrix.shape.rows)),
        columns_(loops_.at(matrix.shape.columns)),
        only_(loops_.at(0)),
        a_(ir, matrix),
        q_(ir, matrix.type, Shape::matrix(matrix.shape.rows, steps_)),
        r_(ir, matrix.type, Shape::matrix(steps_, matrix.shape.columns)),
        weights_(ir, matrix.type, Shape::vector(steps_)),
        total_(ir, matrix.type, Shape::vector(1)) {}

  std::array<Value, 2> factors() {
    loops_.each(loops_.at(0), loops_.at(steps_), [&](Position k) { reduce_column(k); });
    loops_.backwards(steps_, [&](Position k) {
      loops_.each(k, loops_.at(steps_), [&](Position column) { reflect(k, q_, column); });
    });
    return {q_.value(), r_.value()};
  }

 private:
  // Folds `next(total, row)` over the rows from k down, starting at zero.
  template <class Next>
  Real fold(Position k, const Next& next) {
    total_.set(only_, only_, a_(k, k).like(0));
    loops_.each(k, rows_,
                [&](Position row) { total_.set(only_, only_, next(total_(only_, only_), row)); });
    return total_(only_, only_);
  }

  void reflect(Position k, Table& table, Position column) {
    const Real along = fold(k, [&](Real sum, Position row) {
      return multiply_add(a_(row, k), table(row, column), sum);
    });
    const Real share = -(along * weights_(k, only_));
    loops_.each(k, rows_, [&](Position row) {
      table.set(row, column, multiply_add(share, a_(row, k), table(row, column)));
    });
  }

  void reduce_column(Position k) {
    // Scaling keeps the squares in range. A column of zeros is reflected along axis k.
    const Real most = fold(k, [&](Real top, Position row) { return max(top, abs(a_(row, k))); });
    const Real scale{&ir_, ir_.detach(most.id)};
    const Real one = scale.like(1);
    const Real is_null = scale.apply(Op::Eq, scale.like(0));
    const Real divisor = where(is_null, one, scale);
    loops_.each(k, rows_, [&](Position row) { a_.set(row, k, a_(row, k) / divisor); });
    const Real head = where(is_null, a_(k, k) + one, a_(k, k));
    a_.set(k, k, head);
    const Real length = sqrt(
        fold(k, [&](Real sum, Position row) { return multiply_add(a_(row, k), a_(row, k), sum); }));
    // The column turns to the side that avoids cancellation, and Q's column takes that sign.
    const Real side = where(head < 0, one, -one);
    a_.set(k, k, head - side * length);
    weights_.set(k, only_, 1 / (length * (length - side * head)));
    q_.set(k, k, side);
    r_.set(k, k, length * scale);
    loops_.each(loops_.after(k), columns_, [&](Position column) {
      reflect(k, a_, column);
      r_.set(k, column, side * a_(k, column));
    });
  }

  ir::Builder& ir_;
  TableLoops loops_;
  std::uint32_t steps_;
  Position rows_, columns_, only_;
  Table a_, q_, r_, weights_, total_;
};

}  // namespace

Value solve(KernelBuilder& kernel, const Value& matrix, const Value& right, Type type) {
  require_square(matrix, "solve", 1, kLargestDense);
  const Value a = in_working_type(kernel, matrix, type, "solve");
  if (right.shape.is_scalar() || right.shape.rows != a.shape.rows) {
    type_error(fmt::format("solve takes a vector of {0}, or a matrix of {0} rows, for {1}, not {2}",
                           a.shape.rows, describe(a.shape), describe(right.shape)));
  }
  const Solution found = solve_system(kernel.ir(), a, cast(kernel, right, a.type));
  if (kernel.debug()) {
    const auto is_zero = [](Real pivot) { return pivot.apply(Op::Eq, pivot.like(0)); };
    fail_if(kernel, any_on_diagonal(kernel.ir(), found.upper, is_zero),
            {"solve is given the singular matrix ", Printed{matrix}});
  }
  const Value x = cast(kernel, found.x, type);
  return x.shape.columns == 1 ? reshape(x, Shape::vector(x.shape.rows)) : x;
}

Value inverse_by_elimination(ir::Builder& ir, const Value& matrix) {
  return solve_system(ir, matrix, identity_like(ir, matrix)).x;
}

Value cholesky(KernelBuilder& kernel, const Value& matrix, Type type) {
  ir::Builder& ir = kernel.ir();
  require_square(matrix, "cholesky", 1, kLargestDense);
  const Value working = in_working_type(kernel, matrix, type, "cholesky");
  const TableLoops loops(ir, matrix.shape);
  const Position size = loops.at(matrix.shape.rows);
  Table a(ir, has_formula(working) ? constant(ir, working) : working);
  loops.each(loops.at(0), size, [&](Position k) {
    const Real root = sqrt(a(k, k));
    const Real scale = 1 / root;
    a.set(k, k, root);
    loops.each(loops.after(k), size, [&](Position row) {
      const Real factor = a(row, k) * scale;
      a.set(row, k, factor);
      a.set(k, row, root.like(0));
      loops.each(loops.after(k), loops.after(row), [&](Position column) {
        a.set(row, column, multiply_add(-factor, a(column, k), a(row, column)));
      });
    });
  });
  const Value lower = a.value();
  if (kernel.debug()) {
    const auto is_lost = [](Real root) { return (root.like(0) < root).apply(Op::Not); };
    fail_if(kernel, any_on_diagonal(ir, lower, is_lost),
            {"cholesky needs a positive definite matrix, such as make_spd gives with a positive "
             "`least`, not ",
             Printed{matrix}});
  }
  if (!has_formula(working)) return cast(kernel, lower, type);
  const Square factor =
      with_cholesky_derivative(square_of(ir, lower), inverse_of(ir, lower), square_of(ir, working));
  return cast(kernel, factor.value(), type);
}

std::array<Value, 2> qr(KernelBuilder& kernel, const Value& matrix, Type type) {
  if (matrix.shape.rank != 2 || matrix.shape.size() == 0 ||
      std::max(matrix.shape.rows, matrix.shape.columns) > kLargestDense) {
    type_error(fmt::format("qr takes a matrix from 1x1 to {0}x{0}, not {1}", kLargestDense,
                           describe(matrix)));
  }
  ir::Builder& ir = kernel.ir();
  const Value working = in_working_type(kernel, matrix, type, "qr");
  const auto [q, r] =
      Reflections(ir, has_formula(working) ? constant(ir, working) : working).factors();
  if (!has_formula(working)) return {cast(kernel, q, type), cast(kernel, r, type)};
  const auto [orthogonal, upper] = with_qr_derivative({square_of(ir, q), square_of(ir, r)},
                                                      inverse_of(ir, r), square_of(ir, working));
  return {cast(kernel, orthogonal.value(), type), cast(kernel, upper.value(), type)};
}

}  // namespace taichi_like::detail
