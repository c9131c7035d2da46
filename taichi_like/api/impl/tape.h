// What this thread's launches are differentiated by, inside tape() or forward_mode().
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "taichi_like/api/types.h"
#include "taichi_like/core/validator.h"

namespace taichi_like::detail::api {

struct Tape {
  // Null outside them, and inside a step that is not differentiated.
  static Tape* current();

  // For a step of the library's own, whose errors get the tape's line.
  void add_adjoint(std::function<void()> adjoint);

  Derivative kind = Derivative::kGradient;
  Where where;
  std::optional<Validator> validator;
  std::set<std::shared_ptr<FieldDerivatives>> used;  // of the fields and ndarrays of its launches
  std::vector<std::function<void()>> adjoints;       // in the order of their kernels
};

// Comes before a host's write to all of a field, which a validating tape may refuse.
void validate_overwrite(const std::shared_ptr<Field>& field, Where where);
// For a host's write that gives all of a field constant values.
void note_overwritten(const Field& field);
// For the host's own data, written to all of a field or to one element. Before a launch has used
// the field, that sets an input, whose gradient or dual must stay.
void note_loaded(const Field& field, std::optional<std::vector<std::int64_t>> index = {});
// Throws std::invalid_argument if a derivative would have to flow through a host's copy.
void forbid_differentiated_copy(const Field& target, const Field& source);

// Null if it has none.
std::shared_ptr<Field> derivative_of(const Field& field, Derivative kind);

}  // namespace taichi_like::detail::api
