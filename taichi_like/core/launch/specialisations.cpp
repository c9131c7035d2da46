#include "taichi_like/core/launch/specialisations.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "taichi_like/core/launch/launch_storage.h"

namespace taichi_like::detail {
namespace {

// After so many whose assumptions broke, a kind of arrays gets code that assumes nothing.
constexpr int kMaxAssumingSpecialisations = 3;

// The params, or zeros for want of them, and then each array's extents.
LaunchStorage<abi::Word, 64> inputs_of(const Specialisations::Source& source,
                                       std::span<const abi::Word> params,
                                       std::span<const ArrayView> arrays) {
  const std::size_t param_count = source.module.signature.params.size();
  std::size_t count = param_count;
  for (const ArrayParameter& parameter : source.parameters) count += parameter.buffer->rank;
  LaunchStorage<abi::Word, 64> inputs(count);
  auto next = std::ranges::copy(params, inputs.span().begin()).out;
  next = std::fill_n(next, param_count - params.size(), 0);
  for (std::size_t k = 0; k < arrays.size(); ++k)
    next = std::copy_n(arrays[k].shape.begin(), source.parameters[k].buffer->rank, next);
  return inputs;
}

}  // namespace

Specialisation::Specialisation(Executor& executor, const ir::Module& module,
                               std::span<const FieldBinding> fields,
                               codegen::CompileOptions options, TuningScope scope, bool wants_code)
    : options_(std::move(options)),
      tuner_(
          executor,
          [this, &executor, &module, fields, wants_code](codegen::Tuning tuning,
                                                         const CodeFilter& filter) {
            codegen::CompileOptions tuned = options_;
            tuned.tuning.assign(tuning.begin(), tuning.end());
            return executor.compile(module, fields, tuned, [&](const codegen::Artifact& artifact) {
              return (!filter || filter(artifact)) && wants_code;
            });
          },
          scope) {}

TuningScope Specialisations::tuning_scope() const {
  const Settings& settings = source_.context.settings();
  if (source_.is_rewritten) return TuningScope::kNone;
  return settings.autotune ? TuningScope::kAll : TuningScope::kDoubts;
}

void Specialisations::classify(std::span<const ArrayView> arrays,
                               std::span<codegen::ArrayTraits> traits) const {
  if (arrays.empty()) return;
  const Executor& executor = *Executor::of(source_.context);
  classify_arrays(source_.parameters, arrays, executor.target(), executor.threading(), traits);
  for (codegen::ArrayTraits& hidden : traits.last(source_.hidden_arrays)) {
    hidden.padded = true;
    // Or the size of a pool would choose the code, and with it the order of additions.
    hidden.uncopyable |= executor.threading().fixed_order;
  }
}

Specialisation* Specialisations::find(std::span<const abi::Word> params,
                                      std::span<const ArrayView> arrays) const {
  LaunchStorage<codegen::ArrayTraits, 8> traits(arrays.size());
  classify(arrays, traits.span());
  const bool lacks_params = params.size() != source_.module.signature.params.size();
  for (const auto& candidate : compiled_) {
    if (!std::ranges::equal(candidate->options().arrays, traits.span())) continue;
    const codegen::Assumptions& assumed = candidate->current().assumptions;
    if (assumed.empty() || lacks_params || assumed.hold(inputs_of(source_, params, arrays).span()))
      return candidate.get();
  }
  return nullptr;
}

codegen::CompileOptions Specialisations::options_for(std::span<const abi::Word> params,
                                                     std::span<const ArrayView> arrays) const {
  const Settings& settings = source_.context.settings();
  codegen::CompileOptions options{
      .arrays = std::vector<codegen::ArrayTraits>(arrays.size()),
      .threading = Executor::of(source_.context)->threading(),
      .check_bounds = (settings.debug || settings.check_out_of_bound) && !source_.is_rewritten,
      .check_finite = settings.check_finite};
  classify(arrays, options.arrays);
  const auto broken = std::ranges::count_if(
      compiled_, [&](const auto& other) { return other->options().arrays == options.arrays; });
  const auto unknown =
      static_cast<std::uint32_t>(source_.module.signature.params.size() - params.size());
  if (broken < kMaxAssumingSpecialisations)
    options.assumptions = {inputs_of(source_, params, arrays).span(), unknown};
  return options;
}

void Specialisations::add(codegen::CompileOptions options, bool may_unlock) {
  // The context may close meanwhile. The executor must then end after its code, under the lock.
  const std::shared_ptr<Executor> executor = Executor::of(source_.context);
  std::packaged_task<std::shared_ptr<Specialisation>()> task([&, scope = tuning_scope()] {
    return std::make_shared<Specialisation>(*executor, source_.module, source_.fields,
                                            std::move(options), scope, true);
  });
  auto pending = std::ranges::find_if(pending_, [&](const Pending& other) {
    return other.arrays == options.arrays && other.fork_generation == runtime::fork_generation();
  });
  const bool is_first = pending == pending_.end();
  if (is_first)
    pending =
        pending_.insert(pending, {options.arrays, runtime::fork_generation(), task.get_future()});
  const auto result = pending->result;

  // A compile takes no lock, so waiting for one is safe even while an outer caller holds this one.
  if (may_unlock) source_.context.launch_mutex().unlock();
  is_first ? task() : result.wait();
  if (may_unlock) source_.context.launch_mutex().lock();

  std::erase_if(pending_, [](const Pending& other) {
    return other.result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  source_.context.require_open();
  if (std::ranges::count(compiled_, result.get()) == 0) compiled_.push_back(result.get());
}

std::unique_ptr<Specialisation> Specialisations::lower_only(codegen::CompileOptions options) const {
  return std::make_unique<Specialisation>(*Executor::of(source_.context), source_.module,
                                          source_.fields, std::move(options), tuning_scope(),
                                          false);
}

}  // namespace taichi_like::detail
