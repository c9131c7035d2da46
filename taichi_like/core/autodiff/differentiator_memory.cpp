// Maps memory to a differentiator's Variables, and allocates their hidden derivatives.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "taichi_like/core/autodiff/differentiator.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/layout/sparse_tree.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

ByteRange memory_of(const Field& field) {
  return {field.address(), field.address() + checked_bytes(field.layout())};
}

void fill_zero(Field& field) { field.fill(std::vector<abi::Word>(field.element().size())); }

Shadow make_shadow(Context& context, ByteRange range, bool on_host) {
  const std::size_t bytes = range.end - range.begin;
  if (on_host && context.cuda() != nullptr) {
    const auto memory = std::make_shared<std::vector<abi::Word>>((bytes / sizeof(abi::Word)) + 1);
    return {range, memory, runtime::address_of(memory->data())};
  }
  const auto memory = context.device().allocate(bytes, "the hidden derivative of an array");
  return {range, memory, memory->address()};
}

void copy_shadow(Context& context, const Shadow& to, const Shadow& from, bool on_host) {
  if (!from.memory) return;
  const runtime::Address target = to.start + (from.range.begin - to.range.begin);
  const std::size_t bytes = from.range.end - from.range.begin;
  if (on_host) {
    std::memcpy(runtime::host_pointer(target), runtime::host_pointer(from.start), bytes);
    return;
  }
  context.device().copy(target, from.start, bytes);
  context.device().flush();  // either may be another library's gradient
}

}  // namespace

Differentiator::Known& Differentiator::known(Kernel& kernel) {
  Known& own = kernels_[&kernel];
  if (own.kernel) return own;
  const std::vector<ir::Buffer>& buffers = kernel.signature().buffers;
  own = {nullptr, Operands(buffers.size()), std::vector<const ArrayView*>(buffers.size())};
  for (ir::BufferId id = 0; id < buffers.size(); ++id) {
    const FieldBinding* field = kernel.derived().binding_of(id);
    if (field == nullptr) continue;
    const Shape element =
        buffers[id].components == 1 ? Shape{} : Shape::vector(buffers[id].components);
    const bool is_structure = field->tree && field->role != sparse::Role::kData;
    own.operands[id] =
        is_structure ? &variable_of(field->tree) : &variable_of(*field, buffers[id], element);
  }
  own.kernel = kernel.shared_from_this();
  return own;
}

Variable& Differentiator::variable_of(const std::shared_ptr<SparseTree>& tree) {
  Variable*& variable = by_identity_[tree.get()];
  if (variable == nullptr) variable = &variables_.emplace_back(Variable{.tree = tree});
  return *variable;
}

Variable& Differentiator::variable_of(const Field& field) {
  return variable_of(field.binding(), field.layout(), field.element());
}

Variable& Differentiator::variable_of(const FieldBinding& binding, const ir::Buffer& layout,
                                      Shape element) {
  if (const auto found = by_identity_.find(binding.derivatives.get()); found != by_identity_.end())
    return *found->second;
  FieldDerivatives& state = *binding.derivatives;
  if (!state.from_zero) {
    ir::Buffer own = layout;
    own.origin.clear();
    FieldBinding anonymous = binding;
    anonymous.derivatives = nullptr;  // avoids a reference cycle
    state.from_zero =
        std::make_shared<Field>(context_, std::move(own), element, std::move(anonymous));
  }
  const FieldDerivatives::OfKind& facts = state[kind_];
  Variable& variable =
      variables_.emplace_back(Variable{binding.derivatives, state.from_zero, facts.attached});
  by_identity_[&state] = &variable;
  variable.is_derivative = facts.is_derivative;
  variable.is_constant = facts.is_refused && !facts.attached;
  variable.varies = variable.is_useful = facts.attached != nullptr;
  if (const auto lost = written_elsewhere_.find(binding.derivatives);
      lost != written_elsewhere_.end())
    variable.loss = lost->second;
  if (!state.loan.expired()) lent_.push_back(&variable);
  if (binding.tree) {
    variable.layout = &variable_of(binding.tree);
    variable.layout->members.push_back(&variable);
  }
  return variable;
}

Variable* Differentiator::find_foreign(ByteRange range) const {
  const auto found = foreign_.upper_bound(range.begin);
  return found != foreign_.end() && found->second->range.intersects(range) ? found->second
                                                                           : nullptr;
}

void Differentiator::merge(Variable& kept, Variable& other) {
  kept.range = {std::min(kept.range.begin, other.range.begin),
                std::max(kept.range.end, other.range.end)};
  kept.varies |= other.varies;
  kept.is_useful |= other.is_useful;
  kept.is_used |= other.is_used;
  kept.is_written |= other.is_written;
  kept.writes += other.writes;
  if (other.carrier && !kept.carrier_has_gradient) {
    kept.carrier = other.carrier;
    kept.carrier_has_gradient = other.carrier_has_gradient;
  }
  if (kept.loss.empty()) kept.loss = other.loss;
  other.merged_into = &kept;
}

Variable& Differentiator::variable_of(const ir::Buffer& buffer, const ArrayView& view) {
  const ArrayView* gradient = kind_ == Derivative::kGradient ? view.gradient : nullptr;
  if (view.owner != nullptr) {
    Variable& variable = variable_of(*view.owner);
    if (gradient != nullptr && gradient->owner != nullptr && !variable.derivative) {
      Variable& derivative = variable_of(*gradient->owner);
      derivative.is_derivative = variable.varies = variable.is_useful = true;
      variable.is_constant = false;
      meet_derivative(*(variable.derivative = derivative.field));
    }
    return variable;
  }
  const ByteRange range = range_of(buffer, view);
  Variable* variable = find_foreign(range);
  if (variable == nullptr || range.begin < variable->range.begin ||
      range.end > variable->range.end) {
    variable = &variables_.emplace_back(Variable{.range = range, .on_host = view.on_host});
    std::vector<Shadow> shadows;
    while (Variable* other = find_foreign(range)) {
      foreign_.erase(other->range.end);
      merge(*variable, *other);
      if (other->shadow.memory) shadows.push_back(std::move(other->shadow));
    }
    if (range.begin != range.end) foreign_[variable->range.end] = variable;
    if (!shadows.empty()) variable->shadow = make_shadow(*context_, variable->range, view.on_host);
    for (const Shadow& shadow : shadows)
      copy_shadow(*context_, variable->shadow, shadow, view.on_host);
  }
  variable->is_useful |= gradient != nullptr;
  return *variable;
}

bool Differentiator::is_host_input(const Call& call, ir::BufferId id) {
  const Variable* variable = call.operands[id];
  return variable != nullptr && variable->is_foreign() && variable->on_host && !variable->carrier &&
         !call.flow.is_written[id];
}

void Differentiator::check_foreign(const Call& call, ir::BufferId id) {
  const Variable& variable = *call.operands[id];
  const ir::Buffer& buffer = call.kernel.signature().buffers[id];
  const auto refuse_array = [&](std::string_view cause) {
    refuse(fmt::format("`{}` of kernel `{}` {}", buffer.name, call.kernel.signature().name, cause));
  };
  constexpr std::string_view kView =
      "shares its memory with a field or an ndarray, through a view. Use only the field, or only "
      "the view";
  if (!variable.is_foreign()) {
    const bool is_lent = variable.state && !variable.state->loan.expired();
    const Variable* view = is_lent ? find_foreign(memory_of(*variable.field)) : nullptr;
    if (view != nullptr && view->is_written) refuse_array(kView);
    return;
  }
  const ArrayView& view = *call.views[id];
  const ByteRange range = range_of(buffer, view);
  const bool is_differentiated = treatment_ != Treatment::kConstant && !view.is_constant;
  for (const Variable* lent : lent_) {
    const bool passes_derivative = is_differentiated && lent->varies && lent->is_written;
    if (memory_of(*lent->field).intersects(range) &&
        (passes_derivative || call.flow.is_written[id]))
      refuse_array(kView);
  }
  if (is_differentiated && is_host_input(call, id) && foreign_copies_.has_become_output(range)) {
    refuse_array(
        "is the host's copy of an array that has a derivative. Swap the two arrays, or copy in a "
        "kernel");
  }
  if (!is_differentiated || !variable.carrier) return;
  const bool is_same = variable.carrier->begin == range.begin && variable.carrier->end == range.end;
  if (!is_same && (variable.carrier_has_gradient || view.gradient != nullptr)) {
    refuse_array(
        "overlaps an array that an earlier kernel wrote, but has another gradient. Pass "
        "the same array to both, and index it in the kernel");
  }
  if (foreign_copies_.has_changed(range)) {
    refuse_array(
        "was changed by the host after a kernel gave it a derivative. Change it in a "
        "kernel, or use an ndarray, whose fill and from_numpy are followed");
  }
}

SparseTree& Differentiator::hidden_layout(Variable& layout) {
  SparseTree& twin = *layout.tree->twin(static_cast<std::size_t>(kind_));
  if (!layout.has_hidden) {
    Recording::forbid("differentiating a loop over a sparse layout, or a change of its cells",
                      "run this step outside the capture");
    twin.clear();
    layout.has_hidden = true;
  }
  return twin;
}

const std::shared_ptr<Field>& Differentiator::hidden_derivative(Variable& variable) {
  FieldDerivatives::OfKind& facts = (*variable.state)[kind_];
  if (variable.has_hidden) return facts.hidden;
  const Field& field = *variable.field;
  if (variable.layout != nullptr) {
    SparseTree& twin = hidden_layout(*variable.layout);
    if (!facts.hidden)
      facts.hidden = twin.field_at(field.binding().node, field.layout(), field.element());
  } else {
    if (!facts.hidden) {
      facts.hidden = std::make_shared<Field>(
          context_, packed_layout(field.layout().type, field.layout().shape, field.element()),
          field.element(), "the hidden derivative of " + field.binding().memory->origin());
    }
    fill_zero(*facts.hidden);
    facts.uses_hidden = true;
  }
  variable.has_hidden = true;
  return facts.hidden;
}

ArrayView Differentiator::view_in(const Field& field, const ArrayView& view) {
  ArrayView moved = view;
  field.view(moved);
  return moved;
}

ArrayView Differentiator::shadow_of(Variable& variable, const ArrayView& view) {
  if (!variable.shadow.memory) {
    Recording::forbid("a derivative through another library's array that has no gradient",
                      "use an ndarray, or give the array a gradient");
    variable.shadow = make_shadow(*context_, variable.range, variable.on_host);
  }
  ArrayView moved = view;
  moved.data = runtime::host_pointer(variable.shadow.start +
                                     (runtime::address_of(view.data) - variable.range.begin));
  return moved;
}

Box Differentiator::box_of(const HostWrite& write) {
  const ir::Buffer& layout = write.field.layout();
  Box box = whole_box(layout.shape);
  for (std::size_t axis = 0; write.index && axis < box.size(); ++axis) {
    const std::int64_t at =
        (*write.index)[axis] - (layout.origin.empty() ? 0 : layout.origin[axis]);
    box[axis] = {at, at + 1};
  }
  return box;
}

void Differentiator::zero_part(Field& derivative, const Box& box, std::uint32_t first,
                               std::size_t count) {
  if (count == 0) return fill_zero(derivative);
  std::vector<std::int64_t> index = derivative.layout().origin;
  index.resize(box.size());
  for (std::size_t axis = 0; axis < box.size(); ++axis) index[axis] += box[axis].begin;
  derivative.write(index, first, std::vector<abi::Word>(count));
}

}  // namespace taichi_like::detail
