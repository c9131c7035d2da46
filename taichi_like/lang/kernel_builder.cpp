#include "taichi_like/lang/kernel_builder.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "codegen/autodiff/autodiff.h"
#include "codegen/passes/passes.h"
#include "codegen/targets/cpu/host.h"
#include "taichi_like/core/context.h"
#include "taichi_like/lang/errors.h"

namespace taichi_like::detail {

KernelBuilder::KernelBuilder(std::shared_ptr<Context> context, std::string name)
    : context_(std::move(context)),
      default_float_(context_->settings().default_fp == Width::k64 ? ir::Type::F64 : ir::Type::F32),
      default_integer_(context_->settings().default_ip == Width::k64 ? ir::Type::I64
                                                                     : ir::Type::I32),
      variable_types_(ir_, default_float_, default_integer_) {
  const Settings& settings = context_->settings();
  debug_ = settings.debug;
  checks_bounds_ = settings.debug || settings.check_out_of_bound;
  fast_math_ = settings.fast_math && (!context_->cpu() || codegen::cpu::host_has_fma());
  ir_.signature().name = std::move(name);
  ir_.signature().fast_math = fast_math_;
}

Value KernelBuilder::real(ir::Type type, double value) {
  const bool vanishes =
      type == ir::Type::F32 && std::abs(value) < std::numeric_limits<float>::min();
  return Value::scalar(type, ir_.real(type, vanishes ? std::copysign(0.0, value) : value));
}

bool KernelBuilder::is_shared(ir::Id local) {
  const ir::Module& m = ir_.module();
  for (; scanned_ < m.size(); ++scanned_) {
    if (m.op(scanned_) == ir::Op::Parallel) last_parallel_ = scanned_;
  }
  return local < last_parallel_ && m[last_parallel_].ref == 0;
}

Value KernelBuilder::add_parameter(ir::Type type, Shape shape) {
  return generate(type, shape, [&](std::uint32_t) { return ir_.add_param(type); });
}

Grid KernelBuilder::add_array(ir::Type type, std::uint32_t rank, Shape element, bool large,
                              std::string name) {
  ir::Buffer buffer = ir::array(type, rank, element.rows, element.columns);
  buffer.name = std::move(name);
  if (large) buffer.index_type = ir::Type::I64;
  return {ir_.add_buffer(std::move(buffer)), element};
}

Grid KernelBuilder::use_field(const std::shared_ptr<Field>& field, const std::string& name) {
  if (const auto known = buffers_.find(field); known != buffers_.end()) {
    // Replace the placeholder name from a method such as `fill`, which does not know the user's.
    if (std::string& earlier = ir_.signature().buffers[known->second].name; earlier == "field")
      earlier = name;
    return {known->second, field->element()};
  }
  field->require_live();
  if (field->context() != context_) {
    type_error(fmt::format("the field '{}' belongs to another context than this kernel", name));
  }
  ir::Buffer buffer = field->layout();
  buffer.name = name;
  const ir::BufferId id = ir_.add_buffer(std::move(buffer));
  buffers_.emplace(field, id);
  bindings_.push_back(field->binding());
  return {id, field->element()};
}

const FieldBinding* KernelBuilder::binding_of(ir::BufferId buffer) const {
  for (const auto& [field, id] : buffers_) {
    if (id == buffer) return &field->binding();
  }
  return nullptr;
}

void KernelBuilder::enter_region() {
  enter_scope();
  open_regions_.push_back(open_scopes_.back());
}

void KernelBuilder::leave_region() {
  open_regions_.pop_back();
  leave_scope();
}

void KernelBuilder::enter_scope() {
  open_scopes_.push_back(static_cast<std::uint32_t>(scopes_.size()));
  scopes_.push_back({ir_.module().size(), ir::kNoId});
}

void KernelBuilder::leave_scope() {
  scopes_[open_scopes_.back()].end = ir_.module().size();
  open_scopes_.pop_back();
}

void KernelBuilder::mark(Mark kind, ir::Id repeats) {
  // A CPU gives all its threads to each loop in turn.
  if (kind != Mark::kLoop && kind != Mark::kLoopEnd && context_->cuda() == nullptr) return;
  if (!flag_) {
    flag_ = std::make_shared<Field>(context_, ir::dense_field(ir::Type::I32, {}), Shape{},
                                    "the loops of " + ir_.signature().name);
  }
  const ir::Id zero = ir_.integer(ir::Type::I32, 0);
  // 1 means "repeat" and 2 "stop", since a store of 0 only marks the place.
  const ir::Id value = repeats == ir::kNoId ? zero
                                            : ir_.select(repeats, ir_.integer(ir::Type::I32, 1),
                                                         ir_.integer(ir::Type::I32, 2));
  ir_.store(use_field(flag_, "flag").buffer, {}, zero, {&value, 1});
  marks_.push_back(kind);
}

// A field's buffer is added once however often it is used, but a shared array's is new each time.
std::size_t KernelBuilder::count_side_effects() const {
  const std::size_t other_buffers = ir_.module().signature.buffers.size() - bindings_.size();
  return other_buffers + stops_.size() + marks_.size() + variable_types_.widenings();
}

std::shared_ptr<Kernel> KernelBuilder::finish() {
  const ir::BufferId marker = flag_ ? buffers_.at(flag_) : 0;
  buffers_.clear();
  ir::Module module = ir_.finish();
  std::vector<codegen::StoppedLoads> stopped;
  stopped.reserve(stops_.size());
  for (const auto& [buffer, scope] : stops_) stopped.push_back({buffer, scopes_[scope]});
  if (!stopped.empty()) module = codegen::stop_gradients(module, stopped);
  module = codegen::expand_calls(std::move(module));
  std::unique_ptr<Schedule> schedule;
  if (flag_) schedule = std::make_unique<Schedule>(module, bindings_, marks_, marker, flag_);
  auto kernel = std::make_shared<Kernel>(context_, std::move(module), std::move(bindings_));
  if (schedule) kernel->set_schedule(std::move(schedule));
  return kernel;
}

}  // namespace taichi_like::detail
