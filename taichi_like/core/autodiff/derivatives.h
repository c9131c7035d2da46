// The derivatives of fields.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "taichi_like/core/field.h"

namespace taichi_like::detail {

// Of reverse mode and of forward mode.
enum class Derivative : std::uint8_t { kGradient, kDual };

// One for each field or ndarray, which all its views share. Under the launch mutex.
struct FieldDerivatives {
  struct OfKind {
    std::shared_ptr<Field> attached;
    // For a field that has none and lies on the way, or for any whose layout a tape rewinds. It is
    // kept between tapes, since the kernels that use it are.
    std::shared_ptr<Field> hidden;
    std::shared_ptr<Kernel> to_hidden;
    std::shared_ptr<Kernel> from_hidden;
    bool uses_hidden = false;    // during a backward pass
    bool is_refused = false;     // the user has said that it has none
    bool is_derivative = false;  // this field is one, of another
  };

  OfKind& operator[](Derivative kind) { return by_kind[static_cast<std::size_t>(kind)]; }

  std::array<OfKind, 2> by_kind;
  std::shared_ptr<Field> from_zero;  // the same memory, kept for the kernels that copy it
  std::weak_ptr<void> loan;          // lives while another library has a view of it
};

// Every kernel that uses `field`, even one built earlier, is differentiated with `derivative` from
// now on. Throws std::invalid_argument unless the two have one type, shape and element.
void attach_derivative(const Field& field, Derivative kind, std::shared_ptr<Field> derivative);
// Makes the field a constant, until a derivative is attached.
void refuse_derivative(const Field& field, Derivative kind);
// Null if none is attached.
std::shared_ptr<Field> derivative_of(const Field& field, Derivative kind);
// Zeroes all that were attached in this context.
void clear_derivatives(Context& context, Derivative kind);

}  // namespace taichi_like::detail
