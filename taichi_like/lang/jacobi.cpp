// Each round turns disjoint pairs of axes, and then moves the axes on as in a tournament. So every
// round runs the same code, whose size is only quadratic, and which needs no run-time index.
#include "taichi_like/lang/jacobi.h"

#include <limits>

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Type;

// About ten are needed. The limit only guarantees an end.
constexpr int kMostSweeps = 40;

// The entries that a loop carries.
using State = std::vector<Real*>;

ir::Values ids_of(const State& state) {
  ir::Values ids;
  for (const Real* entry : state) ids.push_back(entry->id);
  return ids;
}

// Runs `body` up to `most` times, while `goes_on()` holds.
template <class Condition, class Body>
void repeat(const State& state, int most, const Condition& goes_on, const Body& body) {
  ir::Builder& ir = *state[0]->ir;
  const auto with_count = [&](Id count) {
    ir::Values ids = ids_of(state);
    ids.push_back(count);
    return ids;
  };
  const Id loop = ir.begin_while(with_count(ir.integer(Type::I32, 0)));
  for (std::size_t k = 0; k < state.size(); ++k) state[k]->id = ir::Builder::argument(loop, k);
  const Id count = ir::Builder::argument(loop, state.size());
  const Id has_time = ir.binary(Op::Lt, count, ir.integer(Type::I32, most));
  ir.begin_while_body(ir.binary(Op::And, has_time, goes_on()), with_count(count));
  body();
  const ir::Values results =
      ir.end_loop(with_count(ir.binary(Op::Add, count, ir.integer(Type::I32, 1))));
  for (std::size_t k = 0; k < state.size(); ++k) state[k]->id = results[k];
}

Real off_diagonal_squares(const Square& a) {
  Real sum = a(0, 0).like(0);
  for (int row = 1; row < a.size; ++row) {
    Real part = sum.like(0);
    for (int k = 0; k < row; ++k) part = multiply_add(a(k, row), a(k, row), part);
    sum = sum + part;
  }
  return sum;
}

// Reads and writes the upper triangle of `a`.
void play_round(Square& a, Square& v) {
  const int size = a.size;
  // An odd number of axes move in a cycle. Its middle one meets the remaining axis, if any.
  const int cycle = size % 2 == 0 ? size - 1 : size;
  a.mirror_upper();
  for (int p = 0; p < size / 2; ++p) {
    const int q = p == cycle / 2 ? cycle : cycle - 1 - p;
    Rotation turn = Rotation::diagonalising(a(p, p), a(q, q), a(p, q));
    // Exactly 1 for a tiny angle, so that the many late turns add no error.
    turn.cosine = sqrt(multiply_add(-turn.sine, turn.sine, turn.sine.like(1)));
    turn.annihilate(a, v, p, q);
  }
  const Square old_a = a;
  const Square old_v = v;
  const auto next = [&](int axis) { return axis == cycle ? axis : (axis + 1) % cycle; };
  for (int row = 0; row < size; ++row) {
    for (int column = 0; column < size; ++column) {
      a(row, column) = old_a(next(row), next(column));
      v(row, column) = old_v(row, next(column));
    }
  }
}

// An odd-even transposition sort.
void sort_ascending(std::vector<Real>& values, Square& v) {
  State state;
  for (Real& value : values) state.push_back(&value);
  for (Real& entry : v.entries) state.push_back(&entry);
  const auto always = [&] { return values[0].ir->boolean(true); };
  repeat(state, (v.size + 1) / 2, always, [&] {
    for (const int start : {0, 1}) {
      for (int p = start; p + 1 < v.size; p += 2) order_pair(values, v, p, p + 1);
    }
  });
}

}  // namespace

std::pair<std::vector<Real>, Square> round_robin_jacobi(Square a) {
  Square v = Square::identity(a.size, a(0, 0));
  State state;
  for (int row = 0; row < a.size; ++row) {
    for (int column = row; column < a.size; ++column) state.push_back(&a(row, column));
  }
  for (Real& entry : v.entries) state.push_back(&entry);
  const double error = rounding_error(a(0, 0));
  const Real enough = a(0, 0).like(error * error);
  repeat(
      state, kMostSweeps * a.size, [&] { return (enough < off_diagonal_squares(a)).id; },
      [&] { play_round(a, v); });

  const Real has_converged = off_diagonal_squares(a) < 1;
  const Real lost = enough.like(std::numeric_limits<double>::quiet_NaN());
  std::vector<Real> values(a.size);
  for (int k = 0; k < a.size; ++k) values[k] = where(has_converged, a(k, k), lost);
  sort_ascending(values, v);
  return {values, v};
}

}  // namespace taichi_like::detail
