// The derivatives of fields, and the kernels that compute them.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "codegen/autodiff/autodiff.h"
#include "taichi_like/core/field.h"

namespace taichi_like::detail {

// Of reverse mode and of forward mode.
enum class Derivative : std::uint8_t { kGradient, kDual };

// Under the launch mutex.
struct FieldDerivatives {
  std::array<std::shared_ptr<Field>, 2> by_kind;

  std::shared_ptr<Field>& operator[](Derivative kind) {
    return by_kind[static_cast<std::size_t>(kind)];
  }
};

// Every kernel that uses `field`, even one built earlier, is differentiated with `derivative` from
// now on. Throws std::invalid_argument unless the two have one type, shape and element.
void attach_derivative(const Field& field, Derivative kind, std::shared_ptr<Field> derivative);
// Zeroes all that were attached in this context.
void clear_derivatives(Context& context, Derivative kind);

// A kernel's module, to which buffers can be added that shadow its own.
struct PairedModule {
  explicit PairedModule(const Kernel& kernel);

  // For the kernel's k-th field. The kernel may use `partner` already.
  void pair_field(std::size_t k, const Field& partner, std::string_view suffix);
  // For its k-th array. The new array comes after all others.
  void pair_array(std::size_t k, ir::Type type, std::string_view suffix);
  // Takes the fields.
  std::shared_ptr<Kernel> bind(const Kernel& original, ir::Module transformed);

  ir::Module module;
  std::vector<FieldBinding> fields;
  codegen::BufferPairs pairs;
  std::vector<ir::BufferId> field_buffers;
  std::vector<ir::BufferId> array_buffers;
};

// The derivatives of one kernel, made on first use. Safe from any thread.
class DerivedKernels {
 public:
  // It takes the kernel's arrays, and then the gradient of each that `has_gradient`.
  // Throws codegen::NotDifferentiable.
  std::shared_ptr<Kernel> get(const Kernel& kernel, Derivative kind,
                              const std::vector<bool>& has_gradient);
  // What to launch for the kernel itself: a twin that rounds as its adjoint does, if it takes an
  // extremum that has a gradient. `in_array` tells whether that may hold for one of its arrays.
  Kernel& primal(Kernel& kernel, bool in_array);

 private:
  struct Entry {
    Derivative kind;
    std::vector<bool> has_gradient;
    std::vector<std::shared_ptr<Field>> derivatives;  // of each field, when it was made
    std::shared_ptr<Kernel> kernel;
  };

  Kernel& repeatable(const Kernel& kernel);

  std::vector<Entry> entries_;
  std::shared_ptr<Kernel> repeatable_;
};

}  // namespace taichi_like::detail
