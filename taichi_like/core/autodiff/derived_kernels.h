// What differentiation makes of one kernel, each on first use.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "codegen/autodiff/effects.h"
#include "taichi_like/core/autodiff/derivatives.h"

namespace taichi_like::detail {

// How a kernel is differentiated. Vectors are by buffer.
struct Recipe {
  Derivative kind = Derivative::kGradient;
  std::vector<bool> is_paired;
  bool is_constant = false;  // what it stores has no derivative
  bool is_taped = false;     // its overwritten values are restored
  bool redraws = false;      // the adjoint gets the random key of the forward launch

  auto operator<=>(const Recipe&) const = default;
};

struct Derived {
  // It takes the kernel's arrays, then the derivative of each that is paired, and then any log.
  std::shared_ptr<Kernel> kernel;
  // Runs the kernel again, and takes a log after its arrays. See codegen/autodiff/load_log.h.
  std::shared_ptr<Kernel> logger;
  ir::Type log_type = ir::Type::Void;
  std::optional<std::int64_t> log_length;
};

// The members lock the launch mutex, and may throw codegen::NotDifferentiable.
class DerivedKernels {
 public:
  explicit DerivedKernels(Kernel& kernel);

  // The adjoint for a call by hand, with the gradients that the kernel's fields have now.
  std::shared_ptr<Kernel> adjoint(const std::vector<bool>& array_has_gradient);
  // `partners` has the derivative of each paired field. `is_logged` may be empty.
  Derived derive(const Recipe& recipe, const std::vector<std::shared_ptr<Field>>& partners,
                 const std::vector<bool>& is_logged = {});

  // What to launch for the kernel itself: a twin that rounds as its adjoint does, if it takes an
  // extremum that has a gradient. `in_array` tells whether that may hold for one of its arrays.
  Kernel& primal(bool in_array, bool is_launched = true);
  Kernel& repeatable();
  // For a second run, which must not print or touch a gradient.
  Kernel& silent();

  const codegen::Dataflow& dataflow();
  // It never refuses: an adjoint that cannot be made counts as reading everything.
  const codegen::Effects& effects(const Recipe& recipe, const std::vector<int>& aliases);
  // Null for a buffer that is no field.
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
  std::function<ir::Module()> differentiable_form_;  // of an adjoint, for forward mode
  bool ran_unrepeatably_ = false;                    // the last time
};

}  // namespace taichi_like::detail
