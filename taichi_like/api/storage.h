// The implementation that fields, ndarrays and array parameters share. Programs must not name it.
#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "taichi_like/api/context.h"
#include "taichi_like/api/expr.h"

namespace taichi_like {
template <class T, int Rank>
class Field;
template <class T, int Rank>
class Ndarray;
namespace detail {
class Field;
}
}  // namespace taichi_like

namespace taichi_like::detail::api {

inline constexpr int kMostAxes = 12;

// An integer for each axis: `n`, or `{rows, columns}`.
template <int Rank>
struct PerAxis {
  static_assert(Rank >= 0 && Rank <= kMostAxes, "a rank is from 0 to 12");

  template <std::integral... I>
  // NOLINTNEXTLINE(google-explicit-constructor)
  PerAxis(I... given) : values{static_cast<std::int64_t>(given)...} {
    static_assert(sizeof...(I) == Rank, "wrong rank: give one number for each axis");
  }
  std::array<std::int64_t, Rank> values;
};

using Extents = std::span<const std::int64_t>;

// Untyped device memory with a shape. It is a handle that is never null.
class TAICHI_LIKE_API Storage {
 public:
  // An empty offset means zeros.
  Storage(const taichi_like::Context& context, Kind element, Extents shape, Extents offset,
          bool entries_apart, Where where);
  // One for each member of a struct. Unless they are apart, they share their memory.
  static std::vector<Storage> members(const taichi_like::Context& context,
                                      std::span<const Kind> elements, Extents shape, Extents offset,
                                      bool entries_apart, Where where);
  explicit Storage(std::shared_ptr<detail::Field> field) : field_(std::move(field)) {}
  Storage(const Storage&) = default;
  Storage& operator=(const Storage&) = default;

  int extent(int axis, Where where) const;
  int offset(int axis, Where where) const;
  std::size_t size() const;
  void read(Extents index, void* element, Where where) const;
  void write(Extents index, const void* element, Where where) const;
  void fill(const void* element, Where where) const;
  void copy_to(void* elements, std::size_t count, Where where) const;
  void copy_from(const void* elements, std::size_t count, Where where) const;
  void copy_from(const Storage& source, Where where) const;
  // Adds or returns the gradient or the dual. derivative() throws ArgumentError if there is none.
  void add_derivative(bool dual, Where where) const;
  Storage derivative(bool dual, Where where) const;
  // The address that the context's kernels use.
  void* data() const;
  // The storage as a field of the kernel being built.
  Node grid() const;
  const std::shared_ptr<detail::Field>& field() const { return field_; }

 private:
  std::shared_ptr<detail::Field> field_;
};

// An arithmetic type other than the element's, which C++ would convert without checking its range.
template <class Number, class T>
concept OtherNumber = std::is_arithmetic_v<Number> && std::is_arithmetic_v<T> &&
                      !std::is_same_v<Number, T> && !std::is_same_v<T, bool>;

[[noreturn]] TAICHI_LIKE_API void refuse_number(long double number, Kind element, Where where);

// Converts a number to T, truncating a fraction. Throws ArgumentError if it is out of range.
template <class T>
T fitted(long double number, Where where) {
  using Limits = std::numeric_limits<T>;
  const bool is_outside = Limits::is_integer
                              ? !(number > Limits::min() - 1.0L && number < Limits::max() + 1.0L)
                              : std::isfinite(number) && std::abs(number) > Limits::max();
  if (is_outside) refuse_number(number, kKindOf<T>, where);
  return static_cast<T>(number);
}

namespace adl_barrier {

// The host's methods of a field or an ndarray. Bulk data is in C order, whatever the layout.
template <class T, int Rank>
class HostAccess {
  static_assert(Element<T>,
                "an element is a number, a Vector or a Matrix. A Field can also hold a struct that "
                "has TAICHI_LIKE_STRUCT(Name, members...) in it");

 public:
  // The length of an axis, and the number of elements.
  int shape(int axis, Where where = Where::current()) const { return storage_.extent(axis, where); }
  std::size_t size() const { return storage_.size(); }

  // One element. On a GPU each call waits, so prefer the bulk copies.
  T get(PerAxis<Rank> index = {}, Where where = Where::current()) const {
    T element;
    storage_.read(index.values, &element, where);
    return element;
  }
  void set(PerAxis<Rank> index, const T& element, Where where = Where::current()) const {
    storage_.write(index.values, &element, where);
  }
  // Throws ArgumentError if the element cannot hold the number.
  template <OtherNumber<T> Number>
  void set(PerAxis<Rank> index, Number number, Where where = Where::current()) const {
    set(index, fitted<T>(number, where), where);
  }

  // Gives every element this value.
  void fill(const T& element, Where where = Where::current()) const {
    storage_.fill(&element, where);
  }
  template <OtherNumber<T> Number>
  void fill(Number number, Where where = Where::current()) const {
    fill(fitted<T>(number, where), where);
  }

  // Copies every element. The span must have exactly size() elements.
  void copy_to(std::span<T> target, Where where = Where::current()) const {
    storage_.copy_to(target.data(), target.size(), where);
  }
  void copy_from(std::span<const T> source, Where where = Where::current()) const {
    storage_.copy_from(source.data(), source.size(), where);
  }
  // Copies a field or an ndarray of the same shape, from any context.
  void copy_from(const HostAccess& source, Where where = Where::current()) const {
    storage_.copy_from(source.storage_, where);
  }
  // Every element, in a new vector.
  std::vector<T> to_vector(Where where = Where::current()) const {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, char, T>> elements(size());
    storage_.copy_to(elements.data(), elements.size(), where);
    if constexpr (std::is_same_v<T, bool>) {
      return {elements.begin(), elements.end()};
    } else {
      return elements;
    }
  }

 private:
  friend struct api::Access;
  friend class taichi_like::Field<T, Rank>;
  friend class taichi_like::Ndarray<T, Rank>;
  explicit HostAccess(const Storage& storage) : storage_(storage) {}
  Storage storage_;
};

// A kernel's subscripts of Grid, which is a Field or an Array. If T is const, they are read-only.
template <class Grid, class T, int Rank>
class KernelAccess {
  using Reference = std::conditional_t<std::is_const_v<T>, Expr<std::remove_const_t<T>>, Ref<T>&&>;

 public:
  static constexpr int kRank = Rank;

  // The element at one index, or at a vector of indices.
  Reference operator[](Index<Rank> index) const { return element({index.node}); }

  // The element at an index for each axis.
  template <Operand... Rest>
  Reference operator()(Index<Rank - (0 + ... + kKindOf<Rest>.size())> first,
                       const Rest&... rest) const {
    static_assert((!kKindOf<Rest>.is_float() && ...),
                  "an index is an integer or a vector of integers: write cast<int>(index)");
    return element({first.node, node_of(rest)...});
  }
  Reference operator()(Where where = Where::current()) const {
    static_assert(Rank == 0, "wrong rank: give one index for each axis");
    locate(where);
    return element({});
  }

 private:
  friend Grid;
  KernelAccess() = default;

  Reference element(std::initializer_list<Node> indices) const {
    const Node grid = Access::grid(static_cast<const Grid&>(*this));
    if constexpr (std::is_const_v<T>) {
      return Access::make<Reference>(element_of(grid, indices));
    } else {
      return Access::place<Ref<T>>(element_of(grid, indices));
    }
  }
};

}  // namespace adl_barrier
using adl_barrier::HostAccess;
using adl_barrier::KernelAccess;

}  // namespace taichi_like::detail::api
