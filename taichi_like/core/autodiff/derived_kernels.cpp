#include "taichi_like/core/autodiff/derived_kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "codegen/autodiff/load_log.h"
#include "codegen/autodiff/normalise.h"
#include "codegen/passes/passes.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/layout/sparse_tree.h"

namespace taichi_like::detail {
namespace {

std::string_view suffix_of(Derivative kind) {
  return kind == Derivative::kGradient ? ".grad" : ".dual";
}

ir::BufferId append_like(ir::Module& module, ir::BufferId own, ir::Buffer partner,
                         Derivative kind) {
  partner.name = module.buffer(own).name + std::string(suffix_of(kind));
  partner.origin = module.buffer(own).origin;
  module.signature.buffers.push_back(std::move(partner));
  return static_cast<ir::BufferId>(module.signature.buffers.size() - 1);
}

const ir::Instruction* first_extremum(const ir::Module& module,
                                      const std::vector<bool>& is_paired) {
  const auto found = std::ranges::find_if(module.instructions, [&](const ir::Instruction& at) {
    return codegen::is_float_extremum(module, at) && is_paired[at.ref];
  });
  return found == module.instructions.end() ? nullptr : &*found;
}

}  // namespace

DerivedKernels::DerivedKernels(Kernel& kernel) : kernel_(kernel) {
  const FieldBinding* next = kernel.fields().data();
  for (const ir::Buffer& buffer : kernel.signature().buffers)
    bindings_.push_back(buffer.kind == ir::BufferKind::Field ? next++ : nullptr);
}

codegen::sparse::Uses DerivedKernels::sparse_uses() const {
  codegen::sparse::Uses uses;
  for (ir::BufferId id = 0; id < bindings_.size(); ++id) {
    const FieldBinding* field = bindings_[id];
    if (field != nullptr && field->tree)
      uses[id] = {&field->tree->layout(), field->node, field->role};
  }
  return uses;
}

const codegen::Dataflow& DerivedKernels::dataflow() {
  const std::scoped_lock lock(kernel_.context().launch_mutex());
  if (!dataflow_) dataflow_.emplace(kernel_.module(), sparse_uses());
  return *dataflow_;
}

std::shared_ptr<Kernel> DerivedKernels::bind(ir::Module module,
                                             std::vector<FieldBinding> fields) const {
  return std::make_shared<Kernel>(kernel_.context().shared_from_this(), std::move(module),
                                  std::move(fields), kernel_.rounding());
}

ir::Module DerivedKernels::source_for(const Recipe& recipe) const {
  const bool is_second_order = recipe.kind == Derivative::kDual && differentiable_form_;
  const ir::Module own = is_second_order ? differentiable_form_() : kernel_.module();
  const bool draws =
      std::ranges::count(own.instructions, ir::Op::Random, &ir::Instruction::op) != 0;
  ir::Module module = recipe.redraws && draws ? codegen::lower_random(own) : own;
  if (!recipe.is_constant) return module;
  std::vector<codegen::StoppedLoads> stops;
  for (ir::BufferId id = 0; id < recipe.is_paired.size(); ++id) {
    if (recipe.is_paired[id]) stops.push_back({id, module.top_level()});
  }
  return codegen::stop_gradients(module, stops);
}

const codegen::Effects& DerivedKernels::effects(const Recipe& recipe,
                                                const std::vector<int>& aliases) {
  const std::scoped_lock lock(kernel_.context().launch_mutex());
  std::pair key(recipe, aliases);
  if (const auto known = effects_.find(key); known != effects_.end()) return known->second;
  std::optional<ir::Module> adjoint;
  if (std::ranges::count(recipe.is_paired, true) != 0) {
    ir::Module module = source_for(recipe);
    codegen::BufferPairs pairs(bindings_.size(), codegen::kNoBuffer);
    for (ir::BufferId id = 0; id < pairs.size(); ++id) {
      if (recipe.is_paired[id]) pairs[id] = append_like(module, id, module.buffer(id), recipe.kind);
    }
    try {
      adjoint = codegen::reverse_mode(module, pairs);
    } catch (const codegen::NotDifferentiable&) {
      adjoint = kernel_.module();  // defer the error: the backward pass may not need this part
    }
  }
  return effects_
      .try_emplace(std::move(key), kernel_.module(), adjoint ? &*adjoint : nullptr, sparse_uses(),
                   aliases)
      .first->second;
}

std::vector<bool> DerivedKernels::written_gradients() {
  std::vector<bool> written = dataflow().is_written;
  for (ir::BufferId id = 0; id < written.size(); ++id) {
    const FieldBinding* field = bindings_[id];
    if (field == nullptr || !(*field->derivatives)[Derivative::kGradient].is_derivative)
      written[id] = false;
  }
  return written;
}

Derived DerivedKernels::make(const Recipe& recipe,
                             const std::vector<std::shared_ptr<Field>>& partners,
                             const std::vector<bool>& is_logged) {
  Derived made;
  ir::Module module = source_for(recipe);
  if (!is_logged.empty()) {
    module = codegen::without_effects(module, written_gradients());
    codegen::LoadLog log(module, is_logged, recipe.is_paired);
    made = {nullptr, bind(std::move(log.writer), kernel_.fields()), log.entry_type, log.length};
  }
  codegen::BufferPairs pairs(bindings_.size(), codegen::kNoBuffer);
  std::vector<FieldBinding> fields = kernel_.fields();
  for (ir::BufferId id = 0; id < bindings_.size(); ++id) {
    if (!recipe.is_paired[id]) continue;
    if (bindings_[id] == nullptr) {
      pairs[id] = append_like(module, id, module.buffer(id), recipe.kind);
      continue;
    }
    // The kernel may already have the derivative as one of its own buffers.
    const FieldBinding& partner = partners[id]->binding();
    const auto known = std::ranges::find_if(bindings_, [&](const FieldBinding* own) {
      return own != nullptr && own->derivatives == partner.derivatives;
    });
    if (known != bindings_.end()) {
      pairs[id] = static_cast<ir::BufferId>(known - bindings_.begin());
      continue;
    }
    pairs[id] = append_like(module, id, partners[id]->layout(), recipe.kind);
    fields.push_back(partner);
  }
  if (!is_logged.empty()) module = codegen::LoadLog(module, is_logged, recipe.is_paired).reader;
  pairs.resize(module.signature.buffers.size(), codegen::kNoBuffer);
  const bool is_by_hand = recipe.kind == Derivative::kGradient && !recipe.is_taped;
  codegen::AdjointOptions options;
  if (is_by_hand) options.warn = [&](std::string_view text) { kernel_.context().warn(text); };
  ir::Module derived = recipe.kind == Derivative::kGradient
                           ? codegen::reverse_mode(module, pairs, options)
                           : codegen::forward_mode(module, pairs);
  derived.signature.name += suffix_of(recipe.kind);
  made.kernel = bind(std::move(derived), std::move(fields));
  if (is_by_hand) {
    made.kernel->derived().differentiable_form_ = [module = std::move(module), pairs] {
      return codegen::reverse_mode(module, pairs, {.warn = {}, .is_differentiable = true});
    };
  }
  return made;
}

Derived DerivedKernels::derive(const Recipe& recipe,
                               const std::vector<std::shared_ptr<Field>>& partners,
                               const std::vector<bool>& is_logged) {
  const std::scoped_lock lock(kernel_.context().launch_mutex());
  Entry& entry = entries_[{recipe, is_logged}];
  if (!entry.derived.kernel || entry.partners != partners)
    entry = {partners, make(recipe, partners, is_logged)};
  return entry.derived;
}

std::shared_ptr<Kernel> DerivedKernels::adjoint(const std::vector<bool>& array_has_gradient) {
  const std::scoped_lock lock(kernel_.context().launch_mutex());
  Recipe recipe{.is_paired = std::vector<bool>(bindings_.size())};
  std::vector<std::shared_ptr<Field>> partners(bindings_.size());
  auto next_array = array_has_gradient.begin();
  for (ir::BufferId id = 0; id < bindings_.size(); ++id) {
    if (kernel_.signature().buffers[id].kind == ir::BufferKind::Array)
      recipe.is_paired[id] = *next_array++;
    if (bindings_[id] == nullptr) continue;
    const auto& gradient = (*bindings_[id]->derivatives)[Derivative::kGradient];
    partners[id] = gradient.uses_hidden && !gradient.attached ? gradient.hidden : gradient.attached;
    recipe.is_paired[id] = partners[id] != nullptr;
  }
  const ir::Instruction* extremum = kernel_.extremum_targets().empty()
                                        ? nullptr
                                        : first_extremum(kernel_.module(), recipe.is_paired);
  if (extremum == nullptr) return derive(recipe, partners).kernel;
  if (ran_unrepeatably_) {
    codegen::refuse_derivative(
        kernel_.signature(), extremum->location,
        "it took this atomic minimum or maximum while the target had no gradient, and so may have "
        "rounded otherwise than the adjoint, which must find the winner. Give the target its "
        "gradient first, and launch the kernel again.");
  }
  return repeatable().derived().derive(recipe, partners).kernel;
}

Kernel& DerivedKernels::primal(bool in_array, bool is_launched) {
  const std::scoped_lock lock(kernel_.context().launch_mutex());
  const bool in_field = std::ranges::any_of(kernel_.extremum_targets().fields, [&](std::size_t k) {
    return (*kernel_.fields()[k].derivatives)[Derivative::kGradient].attached != nullptr;
  });
  if (is_launched) ran_unrepeatably_ = !in_array && !in_field;
  return in_array || in_field ? repeatable() : kernel_;
}

Kernel& DerivedKernels::repeatable() {
  const std::scoped_lock lock(kernel_.context().launch_mutex());
  if (kernel_.rounding() == Rounding::kRepeatable) return kernel_;
  if (!repeatable_) {
    repeatable_ = std::make_shared<Kernel>(kernel_.context().shared_from_this(), kernel_.module(),
                                           kernel_.fields(), Rounding::kRepeatable);
  }
  return *repeatable_;
}

Kernel& DerivedKernels::silent() {
  const std::scoped_lock lock(kernel_.context().launch_mutex());
  if (silent_) return *silent_;
  const std::vector<bool> gradients = written_gradients();
  if (!dataflow().prints && std::ranges::count(gradients, true) == 0) return kernel_;
  // Number the random draws first, so that removing a print that draws does not change the others.
  const ir::Module module = codegen::without_effects(source_for({.redraws = true}), gradients);
  return *(silent_ = bind(module, kernel_.fields()));
}

}  // namespace taichi_like::detail
