// The types that the public API deduces, which its declarations do not show. It is only compiled.
#include <taichi_like/taichi_like.h>

namespace ti = taichi_like;
using bvec2 = ti::Vector<bool, 2>;
using imat2 = ti::Matrix<int, 2, 2>;
using mat2x3 = ti::Matrix<float, 2, 3>;

extern const ti::Context context;
extern const ti::Expr<bool> b;
extern const ti::Expr<std::uint8_t> byte;
extern const ti::Expr<int> i;
extern const ti::Expr<float> f;
extern const ti::Expr<double> d;
extern const ti::Expr<ti::ivec2> iv;
extern const ti::Expr<ti::vec2> v2;
extern const ti::Expr<ti::vec3> v3;
extern const ti::Expr<ti::mat2> m;
extern const ti::Expr<mat2x3> wide;
extern const ti::Ref<ti::mat2> element;
extern const ti::Var<ti::vec2> variable;
extern const ti::Field<int> counts;

// Whether each of Found is an Expr<T>. It stays unevaluated, as these values exist nowhere.
template <class T, class... Found>
std::conjunction<std::is_same<Found, ti::Expr<T>>...> are(Found...);
#define EXPECT_ELEMENT(T, ...) static_assert(decltype(are<T>(__VA_ARGS__))::value)

EXPECT_ELEMENT(bool, f == 1, f != 1, f < 1, f <= 1, f > 1, f >= 1, !i, i&& b, i || b, b& b, b | b,
               b ^ b, isnan(f), isinf(f));
EXPECT_ELEMENT(std::uint8_t, byte + byte, -byte, byte << 1, byte >> i, pow(byte, i));
EXPECT_ELEMENT(int, byte + std::int8_t{1}, b + b, -b, b << 1, byte + 1, i - 1, i * 2, i / 2, i % 2,
               i & 1, floor_div(i, 2), mod(i, 2), popcount(i), countl_zero(i), sum(iv > 0), min(iv),
               max(iv), ti::cast<int>(f), ti::bit_cast<int>(f));
EXPECT_ELEMENT(int, atomic_add(counts[i], 1), atomic_sub(counts[i], 1), atomic_mul(counts[i], 1),
               atomic_min(counts[i], 1), atomic_max(counts[i], 1), atomic_and(counts[i], 1),
               atomic_or(counts[i], 1), atomic_xor(counts[i], 1));
EXPECT_ELEMENT(unsigned, i + 1U);
EXPECT_ELEMENT(std::int64_t, i + std::int64_t{1});
EXPECT_ELEMENT(float, 0.5 * f, 0.5F * i, f + i, floor(f), ceil(f), round(f), sqrt(f), rsqrt(f),
               exp(f), log(f), sin(f), cos(f), tan(f), asin(f), acos(f), tanh(f), sign(f),
               atan2(f, 1), pow(f, 2), pow(f, 0.5), min(f, 1), max(1, f), clamp(f, 0, 1.5),
               select(b, f, 0));
EXPECT_ELEMENT(float, dot(v2, iv), cross(v2, v2), norm(v2), norm_sqr(v2), norm_inv(v2), trace(m),
               determinant(m), element(0, 1), variable[0]);
EXPECT_ELEMENT(double, 0.5 * i, f* d);
EXPECT_ELEMENT(bvec2, v2 < 0);
EXPECT_ELEMENT(ti::vec2, vec(i, f), m* v2, v2* m, v2* v2, f* iv, wide* v3, normalized(v2));
EXPECT_ELEMENT(ti::vec3, vec(v2, 1), cross(v3, v3));
EXPECT_ELEMENT(ti::mat2, m* m, hadamard(m, m), inverse(m), wide* transpose(wide));
EXPECT_ELEMENT(imat2, rows(iv, iv));
EXPECT_ELEMENT(mat2x3, outer_product(v2, v3));

EXPECT_ELEMENT(float, atan(f), sinh(f), cosh(f), erf(f), expm1(f), log1p(f), log10(f), cbrt(f),
               hypot(f, 1), copysign(f, -1));
EXPECT_ELEMENT(ti::vec2, solve(m, v2), sym_eig(m).first);
EXPECT_ELEMENT(ti::mat2, solve(m, m), cholesky(m), make_spd(m), qr(wide).first, eig(m).first);
EXPECT_ELEMENT(float, ti::simt::shuffle(f, 0), ti::simt::shuffle_up(f, 1),
               ti::simt::shuffle_down(f, 1), ti::simt::shuffle_xor(f, 1));

namespace rigid_motion {
using namespace ti::geometry;
using Pose = ti::Vector<float, 7>;
extern const ti::Expr<ti::vec4> q;
extern const ti::Expr<ti::mat3> turn;
extern const ti::Expr<Pose> pose;
EXPECT_ELEMENT(ti::vec4, quat_from_axis_angle(v3, f), quat_from_rotation_vector(v3),
               quat_from_matrix(turn), quat_inverse(q), quat_multiply(q, q), quat_slerp(q, q, f));
EXPECT_ELEMENT(ti::vec3, quat_to_rotation_vector(q), quat_rotate(q, v3), transform_point(pose, v3),
               transform_vector(pose, v3));
EXPECT_ELEMENT(ti::mat3, quat_to_matrix(q));
EXPECT_ELEMENT(ti::mat4, transform_to_matrix(pose));
EXPECT_ELEMENT(Pose, transform(v3, q), transform_inverse(pose), transform_multiply(pose, pose));
}  // namespace rigid_motion

template <class Expected, class Found>
void expect_type(const Found& /*found*/) {
  static_assert(std::is_same_v<Found, Expected>);
}

template <class T, class Domain>
void expect_index(const Domain& domain) {
  ti::serial_for(domain, [](auto index) { expect_type<ti::Expr<T>>(index); });
}

void statements() {
  expect_type<ti::Expr<float>>(ti::if_(b, [] { return f; }, [] { return 0.5; }));
  expect_type<ti::Expr<int>>(ti::Expr(1));
  expect_type<ti::Var<ti::vec2>>(ti::Var(v2));
  expect_index<int>(byte);
  expect_index<int>(ti::range(1, i));
  expect_index<std::int64_t>(ti::range(1U, i, 2));
  expect_index<ti::ivec2>(ti::ndrange(i, ti::range(1, 3)));
  expect_type<ti::Kernel<std::tuple<int, float>(float, ti::View<const int, 2>)>>(ti::Kernel(
      context,
      [](ti::Expr<float>, ti::Array<const int, 2>) { return std::tuple(i, variable[0]); }));
}

// A program's functions may have the names of the library's private ones.
ti::Expr<ti::vec2> product(ti::Expr<ti::vec2>, ti::Expr<ti::vec2>);
template <class A>
ti::Expr<ti::vec2> node_of(const A&);
EXPECT_ELEMENT(ti::vec2, product(variable, variable), node_of(f), node_of(counts),
               node_of(ti::range(0, 1)));
