// Converts a kernel call's arguments into a specialisation's key, scalar words and array views.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "taichi_like/core/kernel.h"
#include "taichi_like/lang/value.h"

namespace taichi_like::python {

// A list that stays on the stack while it is short. New entries are not initialised.
template <typename T, std::size_t kInline>
class ShortList {
 public:
  ShortList() {}  // NOLINT(modernize-use-equals-default): "= default" would zero the entries
  ShortList(const ShortList&) = delete;
  ShortList& operator=(const ShortList&) = delete;

  T& add() { return size_ < kInline ? inline_[size_++] : spill(); }
  void clear() { size_ = 0; }
  std::span<T> span() { return {size_ <= kInline ? inline_ : spilled_.data(), size_}; }
  std::size_t size() const { return size_; }

 private:
  // Out of line, so that `add` is inlined.
  [[gnu::noinline]] T& spill() {
    if (size_++ == kInline) spilled_.assign(inline_, inline_ + kInline);
    return spilled_.emplace_back();
  }

  union {
    T inline_[kInline];
  };
  std::vector<T> spilled_;
  std::size_t size_ = 0;
};

// Equal keys can share a specialisation.
using Key = ShortList<std::uint64_t, 32>;

// The objects whose addresses a key holds. The key is invalid once any of them is destroyed.
using Identities = std::vector<pybind11::object>;

using Words = ShortList<abi::Word, 32>;

// The arguments that a launch takes from what its guards read.
struct Hidden {
  Words words;
  std::vector<pybind11::object> arrays;
};

// The fast path that appends a number, or the entries of a vector or a matrix. Returns false, and
// appends nothing, unless the argument holds plain numbers that have this shape and fit this type.
bool add_numbers(Words& words, PyObject* argument, ir::Type type, detail::Shape shape);

// Appends a template argument to the key: numbers, strings and containers by value, other objects
// by identity. `numbering` is a dict that interns the hashable values seen so far. If `identities`
// is not null, the identity-keyed objects are appended to it, and the key gets only their types.
void add_template(Key& key, PyObject* argument, pybind11::handle numbering, Identities* identities);

// The properties of an array argument that select a specialisation.
struct ArrayKind {
  ir::Type type;
  std::uint32_t rank;
  detail::Shape element;
  bool is_large;

  bool operator==(const ArrayKind&) const = default;
};

void add_array(Key& key, const ArrayKind& kind);

struct StridedMemory {
  void* data;
  ir::Type type;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides;  // in bytes
};

// Describes host memory whose last `element_rank` axes form its elements. Returns null, or an error
// code, which taichi_like._frontend.parameters.Array turns into a message.
const char* describe_memory(const StridedMemory& memory, std::uint32_t element_rank,
                            detail::ArrayView& view, ArrayKind& kind);

// Returns false if the argument is not an ndarray.
bool describe_ndarray(PyObject* argument, detail::ArrayView& view, ArrayKind& kind);

// Whether the argument is an ndarray of this kind.
bool is_ndarray_of(PyObject* argument, const ArrayKind& kind);

bool is_numpy_array(PyObject* argument);
// Returns null or an error code, like describe_memory().
const char* describe_numpy_array(PyObject* argument, std::uint32_t element_rank,
                                 detail::ArrayView& view, ArrayKind& kind, bool& is_read_only);

}  // namespace taichi_like::python
