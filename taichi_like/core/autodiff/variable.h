// What differentiation knows of one piece of memory that launches use.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "taichi_like/core/autodiff/coverage.h"
#include "taichi_like/core/autodiff/derivatives.h"
#include "taichi_like/core/launch/array_traits.h"

namespace taichi_like::detail {

// The derivatives of another library's memory, each at the offset of its value.
struct Shadow {
  ByteRange range;
  std::shared_ptr<void> memory;
  runtime::Address start = 0;
};

// A field, an ndarray, a sparse layout's activity, or other libraries' arrays that overlap.
struct Variable {
  // Two of other libraries' become one when a later array spans both.
  Variable& self() {
    return merged_into == nullptr ? *this : *(merged_into = &merged_into->self());
  }
  // What is saved and restored as one: for a sparse field, its layout.
  Variable& unit() { return layout == nullptr ? *this : *layout; }
  bool is_foreign() const { return !state && !tree; }

  // Of a field or an ndarray.
  std::shared_ptr<FieldDerivatives> state;
  std::shared_ptr<Field> field;       // indexed from zero
  std::shared_ptr<Field> derivative;  // the user's
  Variable* layout = nullptr;

  // Of a sparse layout.
  std::shared_ptr<SparseTree> tree;
  std::vector<Variable*> members;

  // Of other libraries' arrays.
  ByteRange range;
  bool on_host = false;
  Variable* merged_into = nullptr;
  Shadow shadow;
  std::optional<ByteRange> carrier;  // the array that was last given a derivative
  bool carrier_has_gradient = false;
  std::uint64_t writes = 0;

  bool is_derivative = false;  // of another, and so no part of the state
  bool is_constant = false;
  bool varies = false;   // it has a derivative of the user's, or depends on what has
  bool is_used = false;  // by a launch
  bool is_written = false;
  bool has_hidden = false;  // whose contents are of this run
  std::string loss;         // why its derivative is unknown, if it is

  // For a tape.
  bool is_useful = false;  // something with a gradient of the user's depends on it
  Coverage used;           // by any launch so far
  Coverage set_by_host;
  Coverage read_again;  // by an adjoint, and not saved since
  bool is_rewound = false;
  std::vector<Box> changed_backwards;  // what the backward pass must put back at its end
  std::size_t largest_image = 0;
};

}  // namespace taichi_like::detail
