#include "taichi_like/core/autodiff/forward_mode.h"

#include <algorithm>
#include <utility>

#include "taichi_like/core/layout/sparse_tree.h"

namespace taichi_like::detail {

ForwardMode::ForwardMode(std::shared_ptr<Context> context, std::string origin)
    : Differentiator(std::move(context), Derivative::kDual, std::move(origin)) {}

std::shared_ptr<ForwardMode> ForwardMode::begin(std::shared_ptr<Context> context,
                                                std::string origin) {
  auto mode = std::make_shared<ForwardMode>(std::move(context), std::move(origin));
  mode->open(false);
  return mode;
}

void ForwardMode::run_as_one(const std::function<void()>& forward, std::function<void()> backward) {
  backward ? forward() : treat(Treatment::kConstant, forward);
}

const std::shared_ptr<Field>& ForwardMode::dual_of(Variable& variable) {
  return variable.derivative ? variable.derivative : hidden_derivative(variable);
}

Recipe ForwardMode::recipe_for(const Call& call, std::vector<bool> varies) const {
  Recipe recipe{kind_, std::move(varies), treatment_ == Treatment::kConstant};
  bool writes_dual = false;
  for (ir::BufferId id = 0; id < recipe.is_paired.size(); ++id) {
    if (recipe.is_constant && !call.flow.is_stored[id]) recipe.is_paired[id] = false;
    // A user's dual lies in the layout and is deactivated with its cell; only hidden ones need
    // pairing.
    if (call.flow.deactivates[id]) recipe.is_paired[id] = call.operands[id]->has_hidden;
    writes_dual |= recipe.is_paired[id] && call.flow.is_written[id];
  }
  if (!writes_dual) recipe.is_paired.assign(recipe.is_paired.size(), false);
  return recipe;
}

void ForwardMode::run(const Call& call, const Recipe& recipe) {
  if (std::ranges::count(recipe.is_paired, true) == 0)
    return call.kernel.run(call.params, call.arrays, call.results);
  std::vector<std::shared_ptr<Field>> partners(recipe.is_paired.size());
  std::vector<ArrayView> arrays(call.arrays.begin(), call.arrays.end());
  for (ir::BufferId id = 0; id < partners.size(); ++id) {
    if (!recipe.is_paired[id]) continue;
    Variable& variable = *call.operands[id];
    if (const ArrayView* view = call.views[id]) {
      arrays.push_back(variable.is_foreign() ? shadow_of(variable, *view)
                                             : view_in(*dual_of(variable), *view));
    } else if (variable.tree) {
      const FieldBinding& node = *call.kernel.derived().binding_of(id);
      partners[id] = hidden_layout(variable).handle(node.node, node.role);
    } else {
      partners[id] = dual_of(variable);
    }
  }
  call.kernel.derived().derive(recipe, partners).kernel->run(call.params, arrays, call.results);
}

void ForwardMode::launch(const Call& call) {
  const std::vector<bool> varies = follow_flow(call);
  // Create hidden duals first: the same kernel may also deactivate their layout's cells.
  for (ir::BufferId id = 0; id < varies.size(); ++id) {
    if (varies[id] && call.operands[id]->layout != nullptr) dual_of(*call.operands[id]);
  }
  Recipe recipe = recipe_for(call, varies);
  try {
    run(call, recipe);
  } catch (const codegen::NotDifferentiable& error) {
    // That is an error only if the kernel's output reaches one of the user's duals, so defer it.
    for (ir::BufferId id = 0; id < varies.size(); ++id) {
      if (!recipe.is_paired[id] || !call.flow.is_written[id]) continue;
      if (call.operands[id]->derivative) throw;
      call.operands[id]->loss = error.what();
    }
    call.kernel.run(call.params, call.arrays, call.results);
  }
  note_results(call, varies);
}

// A write before any launch has used the field sets an input, and keeps its seed. A later one
// writes a constant.
void ForwardMode::write(Variable& variable, const HostWrite& write,
                        const std::function<void()>& perform) {
  perform();
  if (variable.varies && variable.is_used)
    zero_part(*dual_of(variable), box_of(write), write.first, write.entries.size());
}

}  // namespace taichi_like::detail
