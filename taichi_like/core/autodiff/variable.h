// A differentiator's record of one piece of memory that launches use.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "taichi_like/core/autodiff/coverage.h"
#include "taichi_like/core/autodiff/derivatives.h"
#include "taichi_like/core/launch/array_traits.h"

namespace taichi_like::detail {

// Hidden derivatives for a range of foreign memory, each at the same offset as its value.
struct Shadow {
  ByteRange range;
  std::shared_ptr<void> memory;
  runtime::Address start = 0;
};

// A field, an ndarray, the activity of a sparse layout, or a set of overlapping foreign arrays
// (those that other libraries own).
struct Variable {
  // The union-find representative: foreign variables are merged when a later array overlaps both.
  Variable& self() {
    return merged_into == nullptr ? *this : *(merged_into = &merged_into->self());
  }
  // The variable that is saved and restored for this one: for a sparse field, its whole layout.
  Variable& unit() { return layout == nullptr ? *this : *layout; }
  bool is_foreign() const { return !state && !tree; }

  // Set for a field or an ndarray.
  std::shared_ptr<FieldDerivatives> state;
  std::shared_ptr<Field> field;       // an alias with no offset
  std::shared_ptr<Field> derivative;  // the one that the user attached, if any
  Variable* layout = nullptr;

  // Set for a sparse layout.
  std::shared_ptr<SparseTree> tree;
  std::vector<Variable*> members;

  // Set for foreign arrays.
  ByteRange range;
  bool on_host = false;
  Variable* merged_into = nullptr;
  Shadow shadow;
  std::optional<ByteRange> carrier;  // the array that a kernel last wrote a varying value to
  bool carrier_has_gradient = false;
  std::uint64_t writes = 0;

  bool is_derivative = false;  // it is another's derivative, and so is not saved or restored
  bool is_constant = false;
  bool varies = false;   // it has a user's derivative, or depends on something that does
  bool is_used = false;  // some launch has accessed it
  bool is_written = false;
  bool has_hidden = false;  // its hidden derivative has been zeroed for this run
  std::string loss;         // why its derivative was lost; empty if it was not

  // Used only by a tape.
  bool is_useful = false;  // something with a user's gradient depends on it
  Coverage used;           // what launches have accessed so far
  Coverage set_by_host;
  Coverage read_again;  // what adjoints will read, and has not been saved yet
  bool is_rewound = false;
  std::vector<Box> changed_backwards;  // the boxes to restore when the backward pass ends
  std::size_t largest_image = 0;
};

}  // namespace taichi_like::detail
