// Associates fields and ndarrays with the fields that hold their gradients and duals.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "taichi_like/core/field.h"

namespace taichi_like::detail {

// A gradient is for reverse mode, and a dual for forward mode.
enum class Derivative : std::uint8_t { kGradient, kDual };

// The derivative state of one field or ndarray, shared by all its views. Guarded by the launch
// mutex.
struct FieldDerivatives {
  struct OfKind {
    // The user's own `.grad` or `.dual`, if there is one.
    std::shared_ptr<Field> attached;
    // An internal derivative, for an intermediate field that has none attached, or for a sparse
    // field whose layout a tape restores. It is kept between tapes, because cached adjoints are
    // bound to it.
    std::shared_ptr<Field> hidden;
    std::shared_ptr<Kernel> to_hidden;
    std::shared_ptr<Kernel> from_hidden;
    bool uses_hidden = false;    // true during a backward pass
    bool is_refused = false;     // the user passed needs_grad=False, or its like
    bool is_derivative = false;  // this field is itself the derivative of another
  };

  OfKind& operator[](Derivative kind) { return by_kind[static_cast<std::size_t>(kind)]; }

  std::array<OfKind, 2> by_kind;
  std::shared_ptr<Field> from_zero;  // an alias with no offset, for kernels that copy the field
  std::weak_ptr<void> loan;          // alive while another library has a view of the field
};

// Makes `derivative` the gradient or dual of `field`, also for kernels that were built earlier.
// Throws std::invalid_argument unless the two have the same shape and offset. They must also have
// the same context and element type.
void attach_derivative(const Field& field, Derivative kind, std::shared_ptr<Field> derivative);
// Makes the field a constant for differentiation, until a derivative is attached.
void refuse_derivative(const Field& field, Derivative kind);
// The attached derivative, or null.
std::shared_ptr<Field> derivative_of(const Field& field, Derivative kind);
// Zeroes every attached derivative of this kind in the context.
void clear_derivatives(Context& context, Derivative kind);

}  // namespace taichi_like::detail
