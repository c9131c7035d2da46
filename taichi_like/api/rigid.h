// Quaternions, as vectors (x, y, z, w), and rigid transforms, as vectors of 7: a position and then
// a quaternion. The functions work in kernels and, on plain values, on the host.
#pragma once

#include "taichi_like/api/expr.h"

namespace taichi_like {
namespace detail::api {

using Pose = Vector<float, 7>;

struct HostValue {
  Kind kind;
  const void* entries;
};

TAICHI_LIKE_API Node apply_rigid(std::string_view name, std::initializer_list<Node> arguments);
TAICHI_LIKE_API void evaluate_rigid(std::string_view name,
                                    std::initializer_list<HostValue> arguments, Type type,
                                    void* result);

// `Result` and `Wanted` give only shapes.
template <class Result, class... Wanted, class... A>
auto rigid(std::string_view name, const A&... arguments) {
  static_assert((kKindOf<A>.has_shape_of(kKindOf<Wanted>) && ...),
                "wrong shape: a vector has 3 entries, a quaternion 4 and a transform 7");
  // A plain number, such as an angle of 0.5, does not make the result a double.
  using Common = CommonScalar<std::conditional_t<Traced<A> || kKindOf<A>.rank != 0, A, bool>...>;
  using Scalar = std::conditional_t<std::is_same_v<Common, double>, double, float>;
  using Typed = Reshaped<Result, Scalar>;
  if constexpr ((Traced<A> || ...)) {
    return wrap<Typed>(apply_rigid(name, {node_as<Scalar>(arguments)...}));
  } else {
    Typed result;
    evaluate_rigid(name, {{kKindOf<A>, &arguments}...}, type_of<Scalar>(), &result);
    return result;
  }
}

}  // namespace detail::api

namespace geometry {

// The rotation by `angle` radians about `axis`, which may have any length.
template <detail::api::Operand A, detail::api::Operand B>
auto quat_from_axis_angle(const A& axis, const B& angle) {
  return detail::api::rigid<vec4, vec3, float>("quat_from_axis_angle", axis, angle);
}

// The rotation about a vector by its length, and back.
template <detail::api::Operand A>
auto quat_from_rotation_vector(const A& vector) {
  return detail::api::rigid<vec4, vec3>("quat_from_rotation_vector", vector);
}

template <detail::api::Operand A>
auto quat_to_rotation_vector(const A& q) {
  return detail::api::rigid<vec3, vec4>("quat_to_rotation_vector", q);
}

// From a 3 x 3 rotation matrix, and back.
template <detail::api::Operand A>
auto quat_from_matrix(const A& matrix) {
  return detail::api::rigid<vec4, mat3>("quat_from_matrix", matrix);
}

template <detail::api::Operand A>
auto quat_to_matrix(const A& q) {
  return detail::api::rigid<mat3, vec4>("quat_to_matrix", q);
}

// The rotation `q`, and then `p`.
template <detail::api::Operand A, detail::api::Operand B>
auto quat_multiply(const A& p, const B& q) {
  return detail::api::rigid<vec4, vec4, vec4>("quat_multiply", p, q);
}

template <detail::api::Operand A>
auto quat_inverse(const A& q) {
  return detail::api::rigid<vec4, vec4>("quat_inverse", q);
}

template <detail::api::Operand A, detail::api::Operand B>
auto quat_rotate(const A& q, const B& vector) {
  return detail::api::rigid<vec3, vec4, vec3>("quat_rotate", q, vector);
}

// Turns from `p` at t = 0 to `q` at t = 1, at a constant rate and the shorter way.
template <detail::api::Operand A, detail::api::Operand B, detail::api::Operand C>
auto quat_slerp(const A& p, const B& q, const C& t) {
  return detail::api::rigid<vec4, vec4, vec4, float>("quat_slerp", p, q, t);
}

// Rotates by a quaternion, and then moves the origin to `position`.
template <detail::api::Operand A, detail::api::Operand B>
auto transform(const A& position, const B& rotation) {
  return detail::api::rigid<detail::api::Pose, vec3, vec4>("transform", position, rotation);
}

template <detail::api::Operand A, detail::api::Operand B>
auto transform_point(const A& pose, const B& point) {
  return detail::api::rigid<vec3, detail::api::Pose, vec3>("transform_point", pose, point);
}

template <detail::api::Operand A, detail::api::Operand B>
auto transform_vector(const A& pose, const B& vector) {
  return detail::api::rigid<vec3, detail::api::Pose, vec3>("transform_vector", pose, vector);
}

// Applies `inner`, and then `outer`.
template <detail::api::Operand A, detail::api::Operand B>
auto transform_multiply(const A& outer, const B& inner) {
  return detail::api::rigid<detail::api::Pose, detail::api::Pose, detail::api::Pose>(
      "transform_multiply", outer, inner);
}

template <detail::api::Operand A>
auto transform_inverse(const A& pose) {
  return detail::api::rigid<detail::api::Pose, detail::api::Pose>("transform_inverse", pose);
}

// The 4 x 4 matrix that acts on columns (x, y, z, 1).
template <detail::api::Operand A>
auto transform_to_matrix(const A& pose) {
  return detail::api::rigid<mat4, detail::api::Pose>("transform_to_matrix", pose);
}

}  // namespace geometry
}  // namespace taichi_like
