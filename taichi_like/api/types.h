// The elements that fields hold and kernels compute with: numbers, vectors and matrices.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

// Marks what the shared library exports.
#define TAICHI_LIKE_API __attribute__((visibility("default")))

namespace taichi_like {

// N numbers as plain host data. In a kernel it is a constant.
template <class T, int N>
struct Vector {
  static_assert(N > 0, "a vector has at least one entry");
  T entries[N];

  constexpr T& operator[](int k) { return entries[k]; }
  constexpr const T& operator[](int k) const { return entries[k]; }
  bool operator==(const Vector&) const = default;
};

// Rows x Columns numbers as plain host data, row by row. In a kernel it is a constant.
template <class T, int Rows, int Columns>
struct Matrix {
  static_assert(Rows > 0 && Columns > 0, "a matrix has at least one entry");
  T entries[Rows * Columns];

  constexpr T& operator()(int row, int column) { return entries[row * Columns + column]; }
  constexpr const T& operator()(int row, int column) const {
    return entries[row * Columns + column];
  }
  // Ones along the diagonal.
  static constexpr Matrix identity() {
    Matrix result{};
    for (int k = 0; k < Rows * Columns; ++k) result.entries[k] = k / Columns == k % Columns;
    return result;
  }
  bool operator==(const Matrix&) const = default;
};

using vec2 = Vector<float, 2>;
using vec3 = Vector<float, 3>;
using vec4 = Vector<float, 4>;
using ivec2 = Vector<int, 2>;
using ivec3 = Vector<int, 3>;
using ivec4 = Vector<int, 4>;
using mat2 = Matrix<float, 2, 2>;
using mat3 = Matrix<float, 3, 3>;
using mat4 = Matrix<float, 4, 4>;

}  // namespace taichi_like

namespace taichi_like::detail::api {

// A line of the user's program. std::source_location would do, but not in Clang before 16.
struct Where {
  static constexpr Where current(const char* file = __builtin_FILE(),
                                 std::uint32_t line = __builtin_LINE()) {
    return {file, line};
  }
  const char* file = "";
  std::uint32_t line = 0;
};

// Delays a static_assert until its template is used.
template <class...>
inline constexpr bool kNever = false;

// clang-format off
enum class Type : std::uint8_t {
  kNone, kU1, kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64, kF16, kF32, kF64,
};
// clang-format on

template <class T>
constexpr Type type_of() {
  if constexpr (std::is_same_v<T, bool>) return Type::kU1;
  if constexpr (std::is_same_v<T, float>) return Type::kF32;
  if constexpr (std::is_same_v<T, double>) return Type::kF64;
#ifdef __FLT16_MAX__
  if constexpr (std::is_same_v<T, _Float16>) return Type::kF16;
#endif
  if constexpr (std::is_integral_v<T>) {
    const Type narrowest = std::is_signed_v<T> ? Type::kI8 : Type::kU8;
    return static_cast<Type>(static_cast<int>(narrowest) + __builtin_ctz(sizeof(T)));
  }
  return Type::kNone;
}

template <class T>
concept Number = type_of<T>() != Type::kNone;

// An element's type and shape as a value, for passing to the compiled library.
struct Kind {
  Type type = Type::kNone;
  int rank = 0;
  int rows = 1;
  int columns = 1;

  constexpr int size() const { return rows * columns; }
  constexpr bool is_float() const { return type >= Type::kF16; }
  constexpr bool has_shape_of(Kind other) const {
    return rank == other.rank && rows == other.rows && columns == other.columns;
  }
};

// `With<U>` is the same shape with entries of type U.
template <class T>
struct ElementTraits {};

template <Number T>
struct ElementTraits<T> {
  using Scalar = T;
  template <class U>
  using With = U;
  static constexpr Kind kKind{type_of<T>()};
};

template <Number T, int N>
struct ElementTraits<Vector<T, N>> {
  using Scalar = T;
  template <class U>
  using With = Vector<U, N>;
  static constexpr Kind kKind{type_of<T>(), 1, N};
};

template <Number T, int Rows, int Columns>
struct ElementTraits<Matrix<T, Rows, Columns>> {
  using Scalar = T;
  template <class U>
  using With = Matrix<U, Rows, Columns>;
  static constexpr Kind kKind{type_of<T>(), 2, Rows, Columns};
};

template <class T>
concept Element = requires { ElementTraits<T>::kKind; };

// This namespace holds the bases of public classes, and must hold no functions. Argument-dependent
// lookup searches a base's namespace, and could prefer our helper to a program's own function.
namespace adl_barrier {
// The base of every run-time value.
struct TracedBase {};
}  // namespace adl_barrier
using adl_barrier::TracedBase;

template <class A>
concept Traced = std::is_base_of_v<TracedBase, A>;

// What an operation takes: a run-time value, or a host one as a constant.
template <class A>
concept Operand = Traced<A> || Element<A>;

// Operands of which at least one is known only at run time.
template <class... A>
concept Operands = (Traced<A> || ...) && (Operand<A> && ...);

template <class A>
struct OperandTraits : ElementTraits<A> {};
template <Traced A>
struct OperandTraits<A> : ElementTraits<typename A::Element> {};

template <class A>
inline constexpr Kind kKindOf = OperandTraits<A>::kKind;
template <class A>
using ScalarOf = typename OperandTraits<A>::Scalar;
template <class A, class Scalar>
using Reshaped = typename OperandTraits<A>::template With<Scalar>;
template <class A>
using ElementOf = Reshaped<A, ScalarOf<A>>;

// Whether T wins promotion against U: float over integer, then the wider, then the unsigned.
template <class T, class U>
constexpr bool outranks() {
  if (kKindOf<T>.is_float() != kKindOf<U>.is_float()) return kKindOf<T>.is_float();
  if (std::is_same_v<T, bool> != std::is_same_v<U, bool>) return std::is_same_v<U, bool>;
  return sizeof(T) != sizeof(U) ? sizeof(T) > sizeof(U) : !std::is_signed_v<T>;
}

// Narrow integers stay narrow, unless that would lose a sign that C++'s promotion to int keeps.
template <class T, class U>
struct PairPromotion {
  using Higher = std::conditional_t<outranks<T, U>(), T, U>;
  static constexpr bool kLosesSign = (sizeof(Higher) < sizeof(int)) && std::is_unsigned_v<Higher> &&
                                     (std::is_signed_v<T> || std::is_signed_v<U>);
  using type = std::conditional_t<kLosesSign, int, Higher>;
};

template <class T, class... Rest>
struct Promotion : std::type_identity<T> {};
template <class T, class U, class... Rest>
struct Promotion<T, U, Rest...> : Promotion<typename PairPromotion<T, U>::type, Rest...> {};

template <class... A>
struct Meeting {
  static constexpr bool kHasTracedFloat = ((Traced<A> && kKindOf<A>.is_float()) || ...);
  template <class B>
  using Vote = std::conditional_t<Traced<B> || !kHasTracedFloat, ScalarOf<B>, bool>;
  using type = typename Promotion<Vote<A>...>::type;
};

// The operands' common type. Constants adopt a run-time float's type, so `0.5 * x` is not a double.
template <class... A>
using CommonScalar = typename Meeting<A...>::type;

// The operand that gives the result its shape: the first that is not a scalar, or else the last.
template <class A, class... Rest>
struct Broadcast : std::type_identity<A> {};
template <class A, class B, class... Rest>
struct Broadcast<A, B, Rest...>
    : Broadcast<std::conditional_t<kKindOf<A>.rank != 0, A, B>, Rest...> {
  static_assert(kKindOf<A>.rank == 0 || kKindOf<B>.rank == 0 || kKindOf<A>.has_shape_of(kKindOf<B>),
                "the operands' shapes differ: give them one shape, or make one a scalar");
};

// The element of an entry-by-entry result.
template <class Scalar, class... A>
using Entrywise = Reshaped<typename Broadcast<A...>::type, Scalar>;

}  // namespace taichi_like::detail::api
