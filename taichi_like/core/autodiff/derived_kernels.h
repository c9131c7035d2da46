// Builds and caches the kernels that are derived from one kernel: its adjoints, its forward-mode
// versions, and the variants that a tape reruns.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "codegen/autodiff/effects.h"
#include "taichi_like/core/autodiff/derivatives.h"

namespace taichi_like::detail {

// Says how to differentiate a kernel. `is_paired` tells, for each buffer, whether it has a
// derivative.
struct Recipe {
  Derivative kind = Derivative::kGradient;
  std::vector<bool> is_paired;
  bool is_constant = false;  // no derivative flows into what it stores, as under no_grad
  bool is_taped = false;     // a tape restores the values that it overwrites
  bool redraws = false;      // the adjoint reuses the forward launch's random key

  auto operator<=>(const Recipe&) const = default;
};

struct Derived {
  // Its arrays are the primal's, then the derivative of each paired one, and then the log, if any.
  std::shared_ptr<Kernel> kernel;
  // Reruns the primal to fill the log, which is its last array. See codegen/autodiff/load_log.h.
  std::shared_ptr<Kernel> logger;
  ir::Type log_type = ir::Type::Void;
  std::optional<std::int64_t> log_length;
};

// The methods lock the launch mutex, and may throw codegen::NotDifferentiable.
class DerivedKernels {
 public:
  explicit DerivedKernels(Kernel& kernel);

  // The adjoint for `kernel.grad()` outside a tape, using the gradients that the fields have now.
  std::shared_ptr<Kernel> adjoint(const std::vector<bool>& array_has_gradient);
  // `partners` holds the derivative of each paired field, by buffer. `is_logged` marks the buffers
  // whose loads need a log, and may be empty.
  Derived derive(const Recipe& recipe, const std::vector<std::shared_ptr<Field>>& partners,
                 const std::vector<bool>& is_logged = {});

  // The kernel to launch for a forward call: repeatable() if an atomic min or max targets something
  // with a gradient, and otherwise the original. `in_array` says that an array argument may be such
  // a target.
  Kernel& primal(bool in_array, bool is_launched = true);
  // A copy of the kernel that rounds exactly as its adjoint does.
  Kernel& repeatable();
  // A copy of the kernel for recomputation, which neither prints nor writes gradients.
  Kernel& silent();

  const codegen::Dataflow& dataflow();
  // Never throws NotDifferentiable: if there is no adjoint, every load counts as read again.
  const codegen::Effects& effects(const Recipe& recipe, const std::vector<int>& aliases);
  // Null if the buffer is not a field.
  const FieldBinding* binding_of(ir::BufferId buffer) const { return bindings_[buffer]; }

 private:
  struct Entry {
    std::vector<std::shared_ptr<Field>> partners;
    Derived derived;
  };

  codegen::sparse::Uses sparse_uses() const;
  std::vector<bool> written_gradients();
  ir::Module source_for(const Recipe& recipe) const;
  Derived make(const Recipe& recipe, const std::vector<std::shared_ptr<Field>>& partners,
               const std::vector<bool>& is_logged);
  std::shared_ptr<Kernel> bind(ir::Module module, std::vector<FieldBinding> fields) const;

  Kernel& kernel_;
  std::vector<const FieldBinding*> bindings_;
  std::optional<codegen::Dataflow> dataflow_;
  std::map<std::pair<Recipe, std::vector<int>>, codegen::Effects> effects_;
  std::map<std::pair<Recipe, std::vector<bool>>, Entry> entries_;
  std::shared_ptr<Kernel> repeatable_;
  std::shared_ptr<Kernel> silent_;
  // If this kernel is an adjoint: rebuilds it in the form that forward mode needs.
  std::function<ir::Module()> differentiable_form_;
  bool ran_unrepeatably_ = false;  // the last forward launch did not use repeatable()
};

}  // namespace taichi_like::detail
