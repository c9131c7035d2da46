// Fields: arrays that kernels capture, and whose shapes are compiled into them.
#pragma once

#include <cstdint>

#include "taichi_like/api/cells.h"
#include "taichi_like/api/control.h"
#include "taichi_like/api/storage.h"

namespace taichi_like {

// Array of structures (an element's entries lie together), or structure of arrays.
enum class Layout : std::uint8_t { kAos, kSoa };

// A handle: copies share the memory, which lives as long as one of them or a kernel that uses it.
template <class T, int Rank = 1>
class Field : public detail::api::HostAccess<T, Rank>,
              public detail::api::KernelAccess<Field<T, Rank>, T, Rank> {
  using Host = detail::api::HostAccess<T, Rank>;

 public:
  // Allocates zeroed elements. Throws ArgumentError or OutOfMemoryError.
  explicit Field(const Context& context, detail::api::PerAxis<Rank> shape = {},
                 Layout layout = Layout::kAos,
                 detail::api::Where where = detail::api::Where::current())
      : Host({context, detail::api::kKindOf<T>, shape.values, {}, layout == Layout::kSoa, where}) {}
  // The same, with `offset` as its lowest index.
  Field(const Context& context, detail::api::PerAxis<Rank> shape, detail::api::PerAxis<Rank> offset,
        Layout layout = Layout::kAos, detail::api::Where where = detail::api::Where::current())
      : Host({context, detail::api::kKindOf<T>, shape.values, offset.values, layout == Layout::kSoa,
              where}) {}

  // Places an element in each cell of a node. An inactive one reads as zero, and a write activates
  // it. Loops and fills visit only active cells, and copy_from activates those that it needs.
  explicit Field(const Cells<Rank>& cells, detail::api::Where where = detail::api::Where::current())
      : Host(detail::api::Access::node(cells).place(detail::api::kKindOf<T>, where)) {}

  // The lowest index along an axis.
  int offset(int axis, detail::api::Where where = detail::api::Where::current()) const {
    return this->storage_.offset(axis, where);
  }

  // Gives every element this value, from the host or at the top level of a kernel.
  void fill(const T& element, detail::api::Where where = detail::api::Where::current()) const {
    if (!detail::api::is_tracing()) return Host::fill(element, where);
    fill(Expr<T>(element, where), where);
  }
  // Throws ArgumentError if an element cannot hold the number.
  template <detail::api::OtherNumber<T> Number>
  void fill(Number number, detail::api::Where where = detail::api::Where::current()) const {
    fill(detail::api::fitted<T>(number, where), where);
  }
  template <class U>
  void fill(const Expr<U>& element,
            detail::api::Where where = detail::api::Where::current()) const {
    using namespace detail::api;
    locate(where);
    const Node value = assigned<T>(element);
    Node index;
    const auto store = [&] { assign(element_of(grid(), {index}), value); };
    loop_over_grid(grid(), true, index, Callback(store));
  }

  // Gives the field a gradient (for reverse mode) or a dual (for forward mode), and returns the
  // field.
  Field with_grad(detail::api::Where where = detail::api::Where::current()) const {
    return with_derivative(false, where);
  }
  Field with_dual(detail::api::Where where = detail::api::Where::current()) const {
    return with_derivative(true, where);
  }
  // The gradient or the dual, as a field of the same shape. Throws ArgumentError if there is none.
  Field grad(detail::api::Where where = detail::api::Where::current()) const {
    return Field(this->storage_.derivative(false, where));
  }
  Field dual(detail::api::Where where = detail::api::Where::current()) const {
    return Field(this->storage_.derivative(true, where));
  }

 private:
  friend struct detail::api::Access;
  explicit Field(const detail::api::Storage& storage) : Host(storage) {}
  Field with_derivative(bool dual, detail::api::Where where) const {
    static_assert(detail::api::kKindOf<T>.is_float(), "only floats have derivatives");
    this->storage_.add_derivative(dual, where);
    return *this;
  }
  detail::api::Node grid() const { return this->storage_.grid(); }
};

}  // namespace taichi_like
