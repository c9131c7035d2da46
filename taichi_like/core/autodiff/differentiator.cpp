// Chooses the differentiator that intercepts a launch, and tracks how derivatives flow through it.
#include "taichi_like/core/autodiff/differentiator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "codegen/sparse/lower_sparse.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

std::string title_of(const Kernel& kernel) {
  const ir::Module& module = kernel.module();
  const auto located = std::ranges::find_if(
      module.instructions, [](const ir::Instruction& at) { return at.location.line != 0; });
  if (located == module.instructions.end()) return fmt::format("`{}`", module.signature.name);
  return fmt::format("kernel `{}` at {}", module.signature.name,
                     ir::describe(module.signature, located->location));
}

}  // namespace

Differentiator::Differentiator(std::shared_ptr<Context> context, Derivative kind,
                               std::string origin)
    : context_(std::move(context)),
      kind_(kind),
      origin_(std::move(origin)),
      is_captured_(Recording::current() != nullptr),
      foreign_copies_(*context_) {}

Differentiator::~Differentiator() = default;

void Differentiator::open(bool clears) {
  const std::scoped_lock lock(context_->launch_mutex());
  context_->require_open();
  for (const auto& other : context_->differentiators()) {
    if (other->thread_ == thread_ && other->is_recording_) {
      throw std::invalid_argument(
          fmt::format("tapes and forward modes do not nest: end that of {} first", other->origin_));
    }
    if (other->thread_ != thread_ && other->kind_ == kind_ && (clears || other->clears_)) {
      throw std::invalid_argument(fmt::format(
          "another thread's tape, of {}, is open, and one would clear the other's gradients: "
          "turn clear_gradients off in both, or run them in turn",
          other->origin_));
    }
  }
  clears_ = clears;
  is_recording_ = true;
  context_->differentiators().push_back(shared_from_this());
  context_->set_differentiating(true);
}

void Differentiator::stop() {
  const std::scoped_lock lock(context_->launch_mutex());
  is_recording_ = false;
  context_->set_differentiating(std::ranges::any_of(
      context_->differentiators(), [](const auto& open) { return open->is_recording_; }));
}

void Differentiator::close() {
  const std::scoped_lock lock(context_->launch_mutex());
  stop();
  std::erase_if(context_->differentiators(), [&](const auto& open) { return open.get() == this; });
  copiers_.clear();
  for (Variable& variable : variables_) {
    if (variable.state) (*variable.state)[kind_].uses_hidden = false;
  }
  by_identity_.clear();
  foreign_.clear();
  lent_.clear();
  kernels_.clear();
  variables_.clear();
  written_elsewhere_.clear();
  foreign_copies_.clear();
  kept_.clear();
}

bool Differentiator::may_take(const Context& context) {
  return context.is_differentiating() && !Unobserved::is_on();
}

std::shared_ptr<Differentiator> Differentiator::of_this_thread(Context& context) {
  if (!context.is_differentiating()) return nullptr;
  const std::scoped_lock lock(context.launch_mutex());
  return taker(context, [](Differentiator&) { return false; });
}

void Differentiator::keep(Context& context, const std::shared_ptr<void>& owner) {
  const std::scoped_lock lock(context.launch_mutex());
  for (const auto& open : context.differentiators()) {
    if (open->is_recording_) open->kept_.push_back(owner);
  }
}

// Finds this thread's differentiator. A thread that has none may be working for another thread, so
// then this finds one whose memory the operation `concerns`.
std::shared_ptr<Differentiator> Differentiator::taker(
    Context& context, const std::function<bool(Differentiator&)>& concerns) {
  const auto& all = context.differentiators();
  // A capture that began after the differentiator only records, so there is nothing to intercept.
  const auto is_listening = [](const Differentiator& open) {
    return open.is_recording_ && open.is_captured_ == (Recording::current() != nullptr);
  };
  for (auto own = all.rbegin(); own != all.rend(); ++own) {
    if ((*own)->thread_ == std::this_thread::get_id()) return is_listening(**own) ? *own : nullptr;
  }
  std::shared_ptr<Differentiator> found;
  for (const auto& other : all) {
    if (!is_listening(*other) || !concerns(*other)) continue;
    if (found) {
      found->refuse(
          fmt::format("a third thread changes what both it and the tape of {} use. Do "
                      "that in the thread of one of them",
                      other->origin_));
    }
    found = other;
  }
  return found;
}

bool Differentiator::concerns(Kernel& kernel, std::span<const ArrayView> arrays) {
  const codegen::Dataflow& flow = kernel.derived().dataflow();
  std::vector<std::shared_ptr<FieldDerivatives>> states(flow.sources.size());
  std::vector<Variable*> known(states.size());
  auto next = arrays.begin();
  for (ir::BufferId id = 0; id < states.size(); ++id) {
    const ir::Buffer& buffer = kernel.signature().buffers[id];
    const FieldBinding* field = kernel.derived().binding_of(id);
    if (buffer.kind == ir::BufferKind::Array) {
      const ArrayView& view = *next++;
      if (view.owner == nullptr) known[id] = find_foreign(range_of(buffer, view));
      if (view.owner != nullptr) field = &view.owner->binding();
    }
    if (field == nullptr) continue;
    states[id] = field->derivatives;
    auto found =
        by_identity_.find(field->tree ? static_cast<void*>(field->tree.get()) : states[id].get());
    if (field->tree && by_identity_.contains(states[id].get()))
      found = by_identity_.find(states[id].get());
    if (found != by_identity_.end()) known[id] = found->second;
  }
  for (ir::BufferId id = 0; id < states.size(); ++id) {
    if (flow.is_written[id] && known[id] != nullptr && !known[id]->is_derivative) return true;
    for (const ir::BufferId source : flow.sources[id]) {
      if (known[source] != nullptr && known[source]->varies && known[source]->is_written)
        return true;
    }
  }
  for (ir::BufferId id = 0; id < states.size(); ++id) {
    for (const ir::BufferId source : flow.sources[id]) {
      if (!states[id] || !states[source]) continue;
      if (!(*states[source])[kind_].attached && !written_elsewhere_.contains(states[source]))
        continue;
      written_elsewhere_[states[id]] = fmt::format(
          "another thread computed a value on its way, in {}. Launch that in this thread, or "
          "before",
          title_of(kernel));
    }
  }
  return false;
}

bool Differentiator::take_launch(Kernel& kernel, std::span<const abi::Word> params,
                                 std::span<const ArrayView> arrays, std::span<abi::Word> results) {
  if (Unobserved::is_on()) return false;
  const std::scoped_lock lock(kernel.context().launch_mutex());
  const auto found = taker(kernel.context(),
                           [&](Differentiator& other) { return other.concerns(kernel, arrays); });
  if (found) found->take(kernel, params, arrays, results);
  return found != nullptr;
}

bool Differentiator::take_write(const HostWrite& write, const std::function<void()>& perform) {
  Context& context = *write.field.context();
  if (!may_take(context)) return false;
  const std::scoped_lock lock(context.launch_mutex());
  const FieldBinding& binding = write.field.binding();
  const auto found = taker(context, [&](Differentiator& other) {
    return other.by_identity_.contains(binding.derivatives.get()) ||
           other.by_identity_.contains(binding.tree.get());
  });
  if (!found) return false;
  const Unobserved unobserved;
  Variable& variable = found->variable_of(write.field);
  if (variable.is_derivative) return false;
  for (const abi::Word word : variable.is_constant ? std::span<const abi::Word>() : write.entries)
    found->check_returned(write.field.layout().type, word, "written to a field");
  found->write(variable, write, perform);
  return true;
}

bool Differentiator::take_copy(const Field& target, const Field& source) {
  Context& context = *target.context();
  if (!may_take(context)) return false;
  const std::scoped_lock lock(context.launch_mutex());
  const auto found = taker(context, [&](Differentiator& other) {
    const auto known = other.by_identity_.find(source.binding().derivatives.get());
    return other.by_identity_.contains(target.binding().derivatives.get()) ||
           (known != other.by_identity_.end() && known->second->varies &&
            known->second->is_written);
  });
  if (!found) return false;
  std::shared_ptr<Kernel>& copier =
      found->copiers_[{&found->variable_of(target), &found->variable_of(source)}];
  if (!copier) copier = target.copier(source, Field::Copy::kAll);
  found->take(*copier, {}, {}, {});
  return true;
}

void Differentiator::take(Kernel& kernel, std::span<const abi::Word> params,
                          std::span<const ArrayView> arrays, std::span<abi::Word> results) {
  const Unobserved unobserved;
  context_->require_open();
  Known& own = known(kernel);
  const std::vector<ir::Buffer>& buffers = kernel.signature().buffers;
  const ArrayView* next = arrays.data();
  for (ir::BufferId id = 0; id < buffers.size() && !arrays.empty(); ++id) {
    if (buffers[id].kind != ir::BufferKind::Array) continue;
    own.operands[id] = &variable_of(buffers[id], *(own.views[id] = next++));
  }
  const Call call{kernel,       params,   arrays, results, kernel.derived().dataflow(),
                  own.operands, own.views};
  for (ir::BufferId id = 0; id < buffers.size() && !(foreign_.empty() && lent_.empty()); ++id) {
    if (own.operands[id] == nullptr) continue;
    own.operands[id] = &own.operands[id]->self();
    check_foreign(call, id);
  }
  for (std::size_t k = 0; k < params.size() && !returned_.empty(); ++k) {
    if (std::ranges::count(call.flow.is_written, true) != 0)
      check_returned(kernel.signature().params[k], params[k], "passed to " + title_of(kernel));
  }
  launch(call);
  bool has_output = false;
  for (ir::BufferId id = 0; id < buffers.size(); ++id) {
    Variable* variable = own.operands[id];
    if (variable != nullptr) variable->is_used = true;
    if (variable == nullptr || !call.flow.is_written[id]) continue;
    variable->is_written = true;
    if (!variable->is_foreign()) continue;
    ++variable->writes;
    foreign_copies_.watch(range_of(buffers[id], *own.views[id]),
                          variable->on_host && variable->varies);
    has_output |= variable->varies;
  }
  // Record the inputs' current contents, so that one that merely equals this output is not later
  // mistaken for a host copy of it.
  for (ir::BufferId id = 0; id < buffers.size() && has_output; ++id) {
    if (is_host_input(call, id))
      foreign_copies_.has_become_output(range_of(buffers[id], *own.views[id]));
  }
}

std::vector<bool> Differentiator::follow_flow(const Call& call) {
  const std::size_t count = call.operands.size();
  const auto is_cut = [&](ir::BufferId id) {
    const Variable* variable = call.operands[id];
    return variable == nullptr || variable->is_constant || variable->is_derivative ||
           (call.views[id] != nullptr && call.views[id]->is_constant);
  };
  const auto has_gradient = [&](ir::BufferId id) {
    return kind_ == Derivative::kGradient && call.views[id] != nullptr &&
           call.views[id]->gradient != nullptr;
  };
  const auto has_any = [&](ir::BufferId id) {
    if (is_cut(id)) return false;
    const Variable& variable = *call.operands[id];
    return has_gradient(id) || (variable.varies && !variable.carrier_has_gradient);
  };
  for (ir::BufferId id = 0; id < count && treatment_ != Treatment::kConstant; ++id) {
    if (call.flow.sources[id].empty() || is_cut(id)) continue;
    Variable& target = *call.operands[id];
    for (const ir::BufferId source : call.flow.sources[id]) {
      if (is_cut(source)) continue;
      if (const std::string& loss = call.operands[source]->loss; !loss.empty()) {
        if (target.derivative || has_gradient(id)) refuse(loss);
        target.loss = loss;
      }
      if (!has_any(source)) continue;
      target.varies = true;
      if (!target.is_foreign()) continue;
      target.carrier = range_of(call.kernel.signature().buffers[id], *call.views[id]);
      target.carrier_has_gradient = has_gradient(id);
    }
  }
  std::vector<bool> all(count);
  for (ir::BufferId id = 0; id < count; ++id)
    all[id] = ir::is_float(call.kernel.signature().buffers[id].type) && has_any(id);
  if (treatment_ != Treatment::kDifferentiated || std::ranges::count(all, true) == 0) return all;
  for (const QuantisedTarget& target : call.kernel.quantised_targets()) {
    if ((*target.derivatives)[kind_].is_refused) continue;
    refuse(fmt::format(
        "{} uses values that have a derivative, and writes the quantised field `{}`, which cannot "
        "pass one on: use a float field, or make this one with {}=False",
        title_of(call.kernel), target.name,
        kind_ == Derivative::kGradient ? "needs_grad" : "needs_dual"));
  }
  return all;
}

// A result is a plain number, so its reuse can be recognised only by value. Zero is too common for
// that.
void Differentiator::note_results(const Call& call, const std::vector<bool>& varies) {
  for (std::size_t k = 0; k < call.results.size() && treatment_ == Treatment::kDifferentiated;
       ++k) {
    if (std::ranges::none_of(call.flow.of_results[k], [&](ir::BufferId id) { return varies[id]; }))
      continue;
    const double value =
        ir::Constant::of_bits(call.kernel.signature().results[k], call.results[k]).as_float();
    if (value == 0 || !std::isfinite(value)) continue;
    returned_[value] = title_of(call.kernel);
    note_derived(value, value);
  }
}

bool Differentiator::follows(const Field& field) {
  const std::scoped_lock lock(context_->launch_mutex());
  FieldDerivatives& state = *field.binding().derivatives;
  const auto known = by_identity_.find(&state);
  return known == by_identity_.end() ? state[kind_].attached != nullptr : known->second->varies;
}

bool Differentiator::has_derivative(double returned) {
  const std::scoped_lock lock(context_->launch_mutex());
  return !std::isnan(returned) && returned_.contains(returned);
}

void Differentiator::note_derived(double source, double derived) {
  const std::scoped_lock lock(context_->launch_mutex());
  const auto known = returned_.find(source);
  if (known == returned_.end() || derived == 0 || !std::isfinite(derived)) return;
  for (const ir::Type type : {ir::Type::F64, ir::Type::F32})
    returned_.emplace(ir::Constant::of_float(type, derived).as_float(), known->second);
}

void Differentiator::check_returned(ir::Type type, abi::Word word, const std::string& what) const {
  if (!ir::is_float(type) || treatment_ != Treatment::kDifferentiated) return;
  const double value = ir::Constant::of_bits(type, word).as_float();
  const auto found = std::isnan(value) ? returned_.end() : returned_.find(value);
  if (found == returned_.end()) return;
  refuse(
      fmt::format("the number {:.6g} comes from what {} returned, and is {}. A returned number "
                  "carries no derivative: keep it in a field, or to make it a constant, call "
                  "the first kernel under no_grad",
                  value, found->second, what));
}

Treatment Differentiator::set_treatment(Treatment treatment) {
  const std::scoped_lock lock(context_->launch_mutex());
  return std::exchange(treatment_, treatment);
}

void Differentiator::treat(Treatment treatment, const std::function<void()>& forward) {
  const Treatment outer = set_treatment(treatment);
  if (outer != Treatment::kDifferentiated) set_treatment(outer);
  try {
    forward();
  } catch (...) {
    set_treatment(outer);
    throw;
  }
  set_treatment(outer);
}

void Differentiator::refuse(const std::string& cause) const {
  throw codegen::NotDifferentiable(
      fmt::format("the {} of {} cannot give the true derivative: {}",
                  kind_ == Derivative::kGradient ? "tape" : "forward mode", origin_, cause));
}

}  // namespace taichi_like::detail
