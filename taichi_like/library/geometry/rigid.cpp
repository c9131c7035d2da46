#include "taichi_like/library/geometry/rigid.h"

#include <fmt/format.h>

#include <algorithm>

#include "taichi_like/lang/errors.h"
#include "taichi_like/library/geometry/triangle.h"

namespace taichi_like::detail::library {
namespace {

using ir::Op;
using Arguments = std::span<const Expr>;

// Below this square of an angle, a series keeps values and derivatives accurate.
double small_square(const Expr& x) { return x.type() == Type::F64 ? 1e-6 : 1e-2; }

Expr matrix_of(const Expr& entries, std::uint32_t size) {
  Value matrix = entries.value();
  matrix.shape = Shape::matrix(size, size);
  return matrix;
}

Expr multiply(const Expr& p, const Expr& q) {
  const Expr u = p.slice(0, 3);
  const Expr v = q.slice(0, 3);
  return join({p[3] * v + q[3] * u + cross(u, v), p[3] * q[3] - dot(u, v)});
}

Expr conjugate(const Expr& q) { return join({-q.slice(0, 3), q[3]}); }

Expr rotate(const Expr& q, const Expr& v) {
  const Expr twice = 2 * cross(q.slice(0, 3), v);
  return v + q[3] * twice + cross(q.slice(0, 3), twice);
}

Expr from_axis_angle(const Expr& axis, const Expr& angle) {
  const Expr half = select(any(unequal(axis, 0)), angle * 0.5, 0);
  return join({unit(axis) * apply(Op::Sin, half), apply(Op::Cos, half)});
}

Expr from_rotation_vector(const Expr& v) {
  const Expr square = dot(v, v);
  const Expr is_small = square < small_square(v);
  const Expr angle = sqrt(select(is_small, 1, square));
  return select(is_small,
                join({v * (0.5 - square * (1.0 / 48 - square / 3840)),
                      1 - square * (1.0 / 8 - square / 384)}),
                join({v * (apply(Op::Sin, angle / 2) / angle), apply(Op::Cos, angle / 2)}));
}

Expr to_rotation_vector(const Expr& given) {
  const Expr q = select(given[3] < 0, -given, given);  // the shorter way round
  const Expr v = q.slice(0, 3);
  const Expr is_small = dot(v, v) < small_square(q) * q[3] * q[3];
  const Expr w = select(is_small, q[3], 1);
  const Expr square = dot(v, v) / (w * w);  // of the half angle's tangent
  const Expr size = sqrt(select(is_small, 1, dot(v, v)));
  const Expr series = (1 - square * (1.0 / 3 - square * (1.0 / 5 - square / 7))) / w;
  return 2 * v * select(is_small, series, quotient(apply(Op::Atan2, size, q[3]), size));
}

// Entries row by row.
Expr rotation_of(const Expr& q) {
  const auto column = [&](int k) { return rotate(q, equal(join({0, 1, 2}), k).to(q.type())); };
  const std::array columns{column(0), column(1), column(2)};
  return vector_of(9, [&](int k) { return columns[k % 3][k / 3]; });
}

// Each row of 4 q q^T is a multiple of q. The one with the largest diagonal entry is accurate.
Expr from_matrix(const Expr& m) {
  const Expr sums = join({m[1] + m[3], m[2] + m[6], m[5] + m[7]});
  const Expr skew = join({m[7] - m[5], m[2] - m[6], m[3] - m[1]});
  const Expr trace = m[0] + m[4] + m[8];
  const std::array rows{join({1 + 2 * m[0] - trace, sums[0], sums[1], skew[0]}),
                        join({sums[0], 1 + 2 * m[4] - trace, sums[2], skew[1]}),
                        join({sums[1], sums[2], 1 + 2 * m[8] - trace, skew[2]})};
  Expr best = join({skew, 1 + trace});
  Expr largest = best[3];
  for (int k = 0; k < 3; ++k) {
    best = select(rows[k][k] > largest, rows[k], best);
    largest = greater(rows[k][k], largest);
  }
  return unit(select(best[3] < 0, -best, best));
}

Expr slerp(const Expr& p, const Expr& q, const Expr& t) {
  return multiply(p, from_rotation_vector(t * to_rotation_vector(multiply(conjugate(p), q))));
}

Expr position_of(const Expr& transform) { return transform.slice(0, 3); }
Expr turn_of(const Expr& transform) { return transform.slice(3, 4); }

Expr move_point(const Expr& transform, const Expr& point) {
  return position_of(transform) + rotate(turn_of(transform), point);
}

Expr compose(const Expr& outer, const Expr& inner) {
  return join({move_point(outer, position_of(inner)), multiply(turn_of(outer), turn_of(inner))});
}

Expr invert(const Expr& transform) {
  const Expr back = conjugate(turn_of(transform));
  return join({-rotate(back, position_of(transform)), back});
}

Expr homogeneous(const Expr& transform) {
  const Expr r = rotation_of(turn_of(transform));
  return matrix_of(join({r.slice(0, 3), transform[0], r.slice(3, 3), transform[1], r.slice(6, 3),
                         transform[2], 0, 0, 0, 1}),
                   4);
}

struct Parameter {
  std::string_view noun;
  Shape shape;
};

struct Function {
  std::string_view name;
  std::vector<Parameter> parameters;
  Expr (*body)(Arguments);
};

std::vector<Function> functions() {
  const Parameter number{"a scalar", {}};
  const Parameter vector{"a vector of 3", Shape::vector(3)};
  const Parameter quat{"a quaternion, which is a vector of 4", Shape::vector(4)};
  const Parameter pose{"a transform, which is a vector of 7", Shape::vector(7)};
  const Parameter matrix{"a 3 x 3 matrix", Shape::matrix(3, 3)};
  // clang-format off
  return {
      {"quat_from_axis_angle", {vector, number}, [](Arguments x) { return from_axis_angle(x[0], x[1]); }},
      {"quat_from_rotation_vector", {vector}, [](Arguments x) { return from_rotation_vector(x[0]); }},
      {"quat_to_rotation_vector", {quat}, [](Arguments x) { return to_rotation_vector(x[0]); }},
      {"quat_from_matrix", {matrix}, [](Arguments x) { return from_matrix(x[0]); }},
      {"quat_to_matrix", {quat}, [](Arguments x) { return matrix_of(rotation_of(x[0]), 3); }},
      {"quat_multiply", {quat, quat}, [](Arguments x) { return multiply(x[0], x[1]); }},
      {"quat_inverse", {quat}, [](Arguments x) { return conjugate(x[0]); }},
      {"quat_rotate", {quat, vector}, [](Arguments x) { return rotate(x[0], x[1]); }},
      {"quat_slerp", {quat, quat, number}, [](Arguments x) { return slerp(x[0], x[1], x[2]); }},
      {"transform", {vector, quat}, [](Arguments x) { return join({x[0], x[1]}); }},
      {"transform_point", {pose, vector}, [](Arguments x) { return move_point(x[0], x[1]); }},
      {"transform_vector", {pose, vector}, [](Arguments x) { return rotate(turn_of(x[0]), x[1]); }},
      {"transform_multiply", {pose, pose}, [](Arguments x) { return compose(x[0], x[1]); }},
      {"transform_inverse", {pose}, [](Arguments x) { return invert(x[0]); }},
      {"transform_to_matrix", {pose}, [](Arguments x) { return homogeneous(x[0]); }},
  };
  // clang-format on
}

}  // namespace

Expr rigid(std::string_view name, Arguments arguments, Type real) {
  static const std::vector<Function> all = functions();
  const Function& function = *std::ranges::find(all, name, &Function::name);
  Type type = Type::U1;
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    const Value& given = arguments[k].value();
    if (given.shape != function.parameters[k].shape) {
      type_error(fmt::format("argument {} of {} must be {}, not {}", k + 1, name,
                             function.parameters[k].noun, describe(given)));
    }
    if (!given.is_literal) type = promote(type, given.type);
  }
  std::vector<Expr> converted;
  converted.reserve(arguments.size());
  for (const Expr& argument : arguments)
    converted.push_back(argument.to(ir::is_float(type) ? type : real));
  return function.body(converted);
}

}  // namespace taichi_like::detail::library
