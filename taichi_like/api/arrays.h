// Arrays that are passed to a kernel at each launch: ndarrays, and views of the program's memory.
#pragma once

#include <array>
#include <cstdint>
#include <iterator>
#include <memory>
#include <type_traits>

#include "taichi_like/api/storage.h"

namespace taichi_like {
namespace detail::api {

// An untyped array argument of a launch. Strides count elements, and `owner` is set for an ndarray.
struct ArrayArgument {
  const void* data = nullptr;
  bool on_host = true;
  const detail::Field* owner = nullptr;
  const std::int64_t* shape = nullptr;
  const std::int64_t* strides = nullptr;
};

template <class Argument>
struct Passing;

}  // namespace detail::api

template <class T, int Rank = 1>
class View;

// An array in a context's memory, in C order. It is a handle: copies share the memory.
template <class T, int Rank = 1>
class Ndarray : public detail::api::HostAccess<T, Rank> {
 public:
  // Allocates zeroed elements. Throws ArgumentError or OutOfMemoryError.
  explicit Ndarray(const Context& context, detail::api::PerAxis<Rank> shape = {},
                   detail::api::Where where = detail::api::Where::current())
      : detail::api::HostAccess<T, Rank>(
            {context, detail::api::kKindOf<T>, shape.values, {}, false, where}) {}

  // The first element: a host pointer on the CPU, a device pointer on CUDA.
  T* data() const { return static_cast<T*>(this->storage_.data()); }

  // Gives the ndarray a gradient, and returns the ndarray.
  Ndarray with_grad(detail::api::Where where = detail::api::Where::current()) const {
    static_assert(detail::api::kKindOf<T>.is_float(), "only floats have derivatives");
    this->storage_.add_derivative(false, where);
    return *this;
  }
  // The gradient. Throws ArgumentError unless with_grad() has been called.
  Ndarray grad(detail::api::Where where = detail::api::Where::current()) const {
    return Ndarray(this->storage_.derivative(false, where));
  }

 private:
  friend struct detail::api::Access;
  explicit Ndarray(const detail::api::Storage& storage)
      : detail::api::HostAccess<T, Rank>(storage) {}
};

// The launch argument for an Array parameter. T may be const. A view keeps an ndarray alive, but
// not the program's own memory.
template <class T, int Rank>
class View {
  using PerAxis = detail::api::PerAxis<Rank>;

 public:
  // The program's host memory. The CPU uses it in place; CUDA copies it in and, if written, out.
  static View host(T* data, PerAxis shape) { return {data, true, shape.values, packed(shape)}; }
  // Strides count elements, and may be negative or zero.
  static View host(T* data, PerAxis shape, PerAxis strides) {
    return {data, true, shape.values, strides.values};
  }

  // The program's CUDA memory, used in place. It must live until the launch has ended.
  static View device(T* data, PerAxis shape) { return {data, false, shape.values, packed(shape)}; }
  static View device(T* data, PerAxis shape, PerAxis strides) {
    return {data, false, shape.values, strides.values};
  }

  // NOLINTBEGIN(google-explicit-constructor)
  // An ndarray.
  View(const Ndarray<std::remove_const_t<T>, Rank>& array)
      : owner_(detail::api::Access::storage(array).field()) {}

  // A contiguous host container, such as a std::vector or a std::span.
  template <class Container>
    requires(Rank == 1) && std::is_convertible_v<Container&, std::span<T>>
  View(Container&& elements) : View(host(std::data(elements), std::size(elements))) {}

  // Converts a writable view to a read-only one.
  template <class U>
    requires std::is_same_v<const U, T> && (!std::is_const_v<U>)
  View(const View<U, Rank>& other)
      : data_(other.data_),
        on_host_(other.on_host_),
        owner_(other.owner_),
        shape_(other.shape_),
        strides_(other.strides_) {}
  // NOLINTEND(google-explicit-constructor)

  // A move copies, so that no view is ever left empty.
  View(const View&) = default;
  View& operator=(const View&) = default;

 private:
  using Numbers = std::array<std::int64_t, Rank>;
  friend class View<const T, Rank>;
  friend struct detail::api::Passing<View>;

  View(T* data, bool on_host, const Numbers& shape, const Numbers& strides)
      : data_(data), on_host_(on_host), shape_(shape), strides_(strides) {}

  // C-order strides. Computed unsigned, so that an oversized shape cannot overflow before the
  // launch refuses it.
  static Numbers packed(const PerAxis& shape) {
    Numbers strides{};
    std::uint64_t stride = 1;
    for (int axis = Rank - 1; axis >= 0; --axis) {
      strides[axis] = static_cast<std::int64_t>(stride);
      stride *= static_cast<std::uint64_t>(shape.values[axis]);
    }
    return strides;
  }

  T* data_ = nullptr;
  bool on_host_ = true;
  std::shared_ptr<const detail::Field> owner_;
  Numbers shape_{};
  Numbers strides_{};
};

// A kernel's array parameter. Its shape comes with each launch; with a const T it is read-only.
template <class T, int Rank = 1>
class Array : public detail::api::KernelAccess<Array<T, Rank>, T, Rank> {
 public:
  // The length of an axis.
  Expr<int> shape(int axis, detail::api::Where where = detail::api::Where::current()) const {
    detail::api::locate(where);
    return detail::api::wrap<int>(detail::api::extent_of(node_, axis));
  }

 private:
  friend struct detail::api::Access;
  explicit Array(detail::api::Node node) : node_(node) {}
  detail::api::Node grid() const { return node_; }

  detail::api::Node node_;
};

}  // namespace taichi_like
