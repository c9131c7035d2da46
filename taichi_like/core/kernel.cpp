#include "taichi_like/core/kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "codegen/assumptions.h"
#include "codegen/autodiff/autodiff.h"
#include "codegen/errors.h"
#include "codegen/ir/printer.h"
#include "taichi_like/core/autodiff/differentiator.h"
#include "taichi_like/core/launch/autotuner.h"
#include "taichi_like/core/launch/determinism_warnings.h"
#include "taichi_like/core/launch/exact_sums.h"
#include "taichi_like/core/launch/executor.h"
#include "taichi_like/core/launch/sparse_memory.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

// After so many whose assumptions broke, a kernel gets code that assumes nothing.
constexpr int kMostAssumingChoices = 3;

// Room for one launch's values: on the stack unless there are unusually many.
template <class T, std::size_t kUsual>
class LaunchStorage {
 public:
  explicit LaunchStorage(std::size_t size) : heap_(size > kUsual ? size : 0), size_(size) {}
  std::span<T> span() { return {heap_.empty() ? stack_.data() : heap_.data(), size_}; }

 private:
  std::array<T, kUsual> stack_;
  std::vector<T> heap_;
  std::size_t size_;
};

void fill_array_words(const ir::Buffer& buffer, const ArrayView& view, abi::Word* word) {
  *word++ = runtime::address_of(view.data);
  word = std::copy_n(view.shape.begin(), buffer.rank, word);
  if (!buffer.strided) return;
  word = std::copy_n(view.strides.begin(), buffer.rank, word);
  word[0] = view.row_stride;
  word[1] = view.column_stride;
}

void fill_arguments(const Variant& variant, std::span<const abi::Word> params,
                    std::span<const ArrayView> arrays, std::span<abi::Word> words) {
  std::ranges::copy(variant.arguments, words.begin());
  std::ranges::copy(params, words.begin() + abi::kHeaderWords);
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const ir::BufferId id = variant.arrays[k];
    fill_array_words(variant.module.buffer(id), arrays[k], &words[variant.plan.layout.address(id)]);
  }
}

ExtremumTargets find_extremum_targets(const ir::Module& module) {
  ExtremumTargets targets;
  for (const ir::BufferId id : codegen::extremum_targets(module)) {
    const ir::BufferKind kind = module.buffer(id).kind;
    const std::size_t position = module.signature.position_in_kind(id);
    if (kind == ir::BufferKind::Field) targets.fields.push_back(position);
    if (kind == ir::BufferKind::Array) targets.arrays.push_back(position);
  }
  return targets;
}

// What runs for one kind of arguments: one variant, or whichever the autotuner picks.
struct Choice {
  std::vector<codegen::ArrayTraits> traits;
  codegen::Assumptions assumptions;
  std::unique_ptr<Variant> fixed;
  std::unique_ptr<Autotuner> tuner;

  const Variant& next(Executor& executor) {
    if (tuner) return tuner->next(executor);
    if (fixed->code == nullptr) executor.compile(*fixed);
    return *fixed;
  }
  bool is_tuning() const { return tuner && !tuner->is_settled(); }
};

}  // namespace

struct Kernel::State {
  std::shared_ptr<Context> context;
  ir::Module module;
  std::vector<FieldBinding> fields;
  Rounding rounding;
  ExtremumTargets extremum_targets;
  std::vector<ArrayParameter> parameters;
  bool draws = false;  // random numbers
  std::vector<std::unique_ptr<Choice>> choices;
  std::optional<SparseMemory> sparse;  // its columns follow the kernel's own arrays
  std::optional<ExactSums> exact;      // and its accumulators follow those

  // The module and the fields as they were given, if either of those two has rewritten them.
  struct Original {
    ir::Module module;
    std::vector<FieldBinding> fields;
  };
  std::optional<Original> original;
  std::unique_ptr<DerivedKernels> derived;

  void add_hidden_memory() {
    const Settings& settings = context->settings();
    const bool is_sparse = std::ranges::any_of(
        fields, [](const FieldBinding& field) { return field.tree != nullptr; });
    const bool has_exact_sums = settings.deterministic || rounding == Rounding::kRepeatable;
    if (!is_sparse && !has_exact_sums) return;
    if (settings.deterministic) warn_of_races(*context, module, fields);
    original = {module, fields};
    // Indices are checked now, while they are still the user's.
    module = codegen::normalise(std::move(module), settings.debug || settings.check_out_of_bound);
    const auto first_sparse = static_cast<ir::BufferId>(module.signature.buffers.size());
    if (is_sparse) sparse.emplace(module, fields);
    if (settings.deterministic) warn_of_inexact_sums(*context, module);
    if (has_exact_sums) exact.emplace(*context, module, fields, first_sparse);
  }

  std::unique_ptr<Variant> lower(codegen::PassOptions options,
                                 std::span<const codegen::ArrayTraits> traits,
                                 codegen::Tuning tuning, codegen::Assumptions& assumptions) const {
    options.check_bounds &= !original;
    auto variant = std::make_unique<Variant>(
        codegen::lower(module, traits, options, tuning, assumptions), options.gpu, tuning);
    const ir::Signature& signature = variant->module.signature;
    variant->scratch_bytes = ir::scratch_bytes(signature);
    variant->arguments.resize(variant->plan.layout.size());
    auto field = fields.begin();
    for (ir::BufferId id = 0; id < signature.buffers.size(); ++id) {
      if (signature.buffers[id].kind == ir::BufferKind::Array) variant->arrays.push_back(id);
      if (signature.buffers[id].kind != ir::BufferKind::Field) continue;
      variant->arguments[variant->plan.layout.address(id)] =
          field->memory->address() + field->byte_offset;
      ++field;
    }
    return variant;
  }

  // The params, or zeros for want of them, and then each array's extents.
  LaunchStorage<abi::Word, 64> inputs_of(std::span<const abi::Word> params,
                                         std::span<const ArrayView> arrays) const {
    const std::size_t param_count = module.signature.params.size();
    std::size_t count = param_count;
    for (const ArrayParameter& parameter : parameters) count += parameter.buffer->rank;
    LaunchStorage<abi::Word, 64> inputs(count);
    auto next = std::ranges::copy(params, inputs.span().begin()).out;
    next = std::fill_n(next, param_count - params.size(), 0);
    for (std::size_t k = 0; k < arrays.size(); ++k)
      next = std::copy_n(arrays[k].shape.begin(), parameters[k].buffer->rank, next);
    return inputs;
  }

  // With no params, it chooses for whichever ones suit the code best.
  Choice& choice_for(Executor& executor, std::span<const abi::Word> params,
                     std::span<const ArrayView> arrays) {
    LaunchStorage<codegen::ArrayTraits, 8> traits(arrays.size());
    classify_arrays(parameters, arrays, executor.options(), traits.span());
    for (codegen::ArrayTraits& hidden : traits.span().last(hidden_arrays())) {
      hidden.padded = true;
      hidden.uncopyable |=
          executor.options().fixed_order;  // or a pool's size would choose the code
    }
    const auto unknown = static_cast<std::uint32_t>(module.signature.params.size() - params.size());
    int broken = 0;
    for (const auto& choice : choices) {
      if (!std::ranges::equal(choice->traits, traits.span())) continue;
      if (choice->assumptions.empty() || unknown != 0 ||
          choice->assumptions.hold(inputs_of(params, arrays).span())) {
        return *choice;
      }
      ++broken;
    }
    if (exact) exact->require_apart(traits.span());
    auto choice = std::make_unique<Choice>();
    choice->traits.assign(traits.span().begin(), traits.span().end());
    if (broken < kMostAssumingChoices)
      choice->assumptions = {inputs_of(params, arrays).span(), unknown};
    const auto lower_with = [this, options = executor.options(),
                             &own = *choice](codegen::Tuning tuning) {
      return lower(options, own.traits, tuning, own.assumptions);
    };
    if (context->settings().autotune && !original) {
      choice->tuner = std::make_unique<Autotuner>(executor, lower_with);
    } else {
      choice->fixed = lower_with({});
    }
    return *choices.emplace_back(std::move(choice));
  }

  std::size_t hidden_arrays() const {
    return (sparse ? sparse->column_count() : 0) + (exact ? exact->array_count() : 0);
  }

  struct AllArrays {
    std::vector<ArrayView> views;
    ExactSums::Memory accumulators;
  };

  AllArrays with_hidden(std::span<const ArrayView> arrays) const {
    AllArrays all{sparse ? sparse->with_columns(arrays)
                         : std::vector(arrays.begin(), arrays.end())};
    if (exact) all.accumulators = exact->append_arrays(all.views);
    return all;
  }

  // Runs tasks from `first_task` on: all of them, unless a pool may have to grow in between.
  // Gives the task to go on with, or nothing at the end.
  std::optional<std::size_t> run(std::span<const abi::Word> params,
                                 std::span<const ArrayView> arrays, abi::Word random_key,
                                 std::size_t first_task, Transcript& transcript) {
    Executor& executor = Executor::of(*context);
    Choice& choice = choice_for(executor, params, arrays);
    const Variant& variant = choice.next(executor);
    LaunchStorage<abi::Word, 128> storage(variant.arguments.size());
    const std::span<abi::Word> words = storage.span();
    fill_arguments(variant, params, arrays, words);
    words[abi::kRandomKeyWord] = random_key;
    if (variant.scratch_bytes != 0)
      words[abi::kScratchWord] = context->scratch(variant.scratch_bytes);

    Launch launch{variant, words, parameters, arrays, choice.is_tuning(), first_task};
    if (sparse) {
      launch.end_task = sparse->end_of_run(variant, first_task);
      launch.is_interruptible = !sparse->frees_blocks();  // a pool must not be left half sorted
    }
    executor.run(launch);
    transcript.append(launch.transcript);
    if (launch.is_trial) choice.tuner->add_launch(executor, launch);  // it may end `variant`
    if (!sparse || launch.end_task == 0 || transcript.stopped) return std::nullopt;
    if (sparse->grow_if_short(variant, launch.end_task - 1)) return launch.end_task - 1;
    return launch.end_task < variant.plan.tasks.size() ? std::optional(launch.end_task)
                                                       : std::nullopt;
  }

  void run_sparse(SparseMemory& memory, std::span<const abi::Word> params,
                  std::span<const ArrayView> arrays, abi::Word random_key, Transcript& transcript) {
    const SparseMemory::Pin pin(memory);
    std::optional<std::size_t> task = 0;
    try {
      while (task) {
        memory.reserve();
        task = run(params, with_hidden(arrays).views, random_key, *task, transcript);
      }
      if (transcript.stopped) memory.note_early_end();
      memory.require_no_failure();
    } catch (const OutOfMemoryError& error) {
      if (task) memory.note_early_end();
      throw OutOfMemoryError(fmt::format("in the kernel {}{}: {}", module.signature.name,
                                         memory.written_fields(), error.what()));
    }
  }
};

Kernel::Kernel(std::shared_ptr<Context> context, ir::Module module,
               std::vector<FieldBinding> fields, Rounding rounding)
    : state_(std::make_unique<State>(
          State{std::move(context), std::move(module), std::move(fields), rounding})) {
  ir::Module& m = state_->module;
  if (rounding == Rounding::kRepeatable) m.signature.fast_math = false;
  state_->extremum_targets = find_extremum_targets(m);
  state_->add_hidden_memory();
  std::vector<bool> written(m.signature.buffers.size());
  for (const ir::Instruction& at : m.instructions) {
    if (at.op == ir::Op::Store || at.op == ir::Op::Atomic) written[at.ref] = true;
    state_->draws |= at.op == ir::Op::Random || at.op == ir::Op::Entropy;
  }
  std::size_t bound = 0;
  for (std::size_t id = 0; id < written.size(); ++id) {
    ir::Buffer& buffer = m.signature.buffers[id];
    if (buffer.kind == ir::BufferKind::Array) state_->parameters.push_back({&buffer, written[id]});
    if (buffer.kind != ir::BufferKind::Field) continue;
    buffer.aligned = state_->fields.at(bound++).byte_offset % ir::kAlignedBytes == 0 &&
                     state_->context->cuda() != nullptr;
  }
}

Kernel::~Kernel() = default;

void Kernel::launch(std::span<const abi::Word> params, std::span<const ArrayView> arrays,
                    std::span<abi::Word> results) {
  if (state_->context->is_differentiating() &&
      Differentiator::take_launch(*this, params, arrays, results))
    return;
  run(params, arrays, results);
}

void Kernel::run(std::span<const abi::Word> params, std::span<const ArrayView> arrays,
                 std::span<abi::Word> results, std::optional<abi::Word> earlier_key) {
  const ir::Signature& signature = state_->module.signature;
  codegen::ensure(params.size() == signature.params.size() &&
                      arrays.size() + state_->hidden_arrays() == state_->parameters.size() &&
                      results.size() == signature.results.size(),
                  "a launch must match its kernel's signature");
  if (const auto recording = Recording::current())
    return recording->add(shared_from_this(), params, arrays);
  Context& context = *state_->context;
  std::unique_lock lock(context.launch_mutex());
  context.require_open();
  abi::Word random_key = earlier_key.value_or(0);
  if (state_->draws && !earlier_key) {
    random_key = abi::random_key(context.random_counter());
    context.count_random_launches(1);
  }
  Transcript transcript;
  if (state_->sparse) {
    state_->run_sparse(*state_->sparse, params, arrays, random_key, transcript);
  } else if (state_->hidden_arrays() != 0) {
    state_->run(params, state_->with_hidden(arrays).views, random_key, 0, transcript);
  } else {
    state_->run(params, arrays, random_key, 0, transcript);
  }
  if (!results.empty()) {
    context.device().copy_to_host(results.data(), context.scratch(results.size_bytes()),
                                  results.size_bytes());
    for (std::size_t k = 0; k < results.size(); ++k) {
      results[k] = ir::Constant::of_bits(signature.results[k], results[k]).bits;
    }
  }
  context.executor()->collect(transcript);
  lock.unlock();
  context.deliver(transcript);
}

PreparedLaunch Kernel::prepare(std::span<const abi::Word> params,
                               std::span<const ArrayView> arrays) {
  state_->context->require_open();
  Executor& executor = Executor::of(*state_->context);
  const State::AllArrays all = state_->with_hidden(arrays);
  arrays = all.views;
  Choice& choice = state_->choice_for(executor, params, arrays);
  const Variant& variant = choice.next(executor);
  PreparedLaunch launch{&variant, variant.arguments, state_->draws, !choice.is_tuning()};
  fill_arguments(variant, params, arrays, launch.arguments);
  return launch;
}

Inspection Kernel::inspect(std::span<const ArrayView> arrays) const {
  Context& context = *state_->context;
  const std::scoped_lock lock(context.launch_mutex());
  context.require_open();
  Executor& executor = Executor::of(context);
  const Choice& choice = state_->choice_for(executor, {}, state_->with_hidden(arrays).views);
  const Variant& variant = choice.tuner ? choice.tuner->chosen() : *choice.fixed;
  const ir::Module& m = variant.module;

  codegen::Listing listing = executor.backend().list(m, variant.plan);
  Inspection inspection{ir::print(m), std::move(listing.llvm_ir), std::move(listing.assembly)};
  inspection.hash = codegen::ir_hash(state_->module, choice.traits, executor.options());
  for (std::size_t k = 0; k < variant.plan.tasks.size(); ++k) {
    const codegen::TaskLaunch& task = variant.plan.tasks[k];
    if (task.loop == ir::kNoId) continue;
    const ir::Plan& plan = m.plan(task.task);
    inspection.loops.push_back(
        {ir::describe(m.signature, m[task.task].location), plan.lanes,
         choice.tuner ? plan.reason + "; " + choice.tuner->describe(k) : plan.reason});
  }
  return inspection;
}

DerivedKernels& Kernel::derived() {
  const std::scoped_lock lock(state_->context->launch_mutex());
  if (!state_->derived) state_->derived = std::make_unique<DerivedKernels>(*this);
  return *state_->derived;
}

bool Kernel::has_moving_memory() const { return state_->sparse || state_->hidden_arrays() != 0; }

bool Kernel::writes_array(std::size_t k) const { return state_->parameters.at(k).written; }

bool Kernel::uses(const runtime::Allocation& memory) const {
  return std::ranges::any_of(
      state_->fields, [&](const FieldBinding& field) { return field.memory.get() == &memory; });
}

const ExtremumTargets& Kernel::extremum_targets() const { return state_->extremum_targets; }

const ir::Module& Kernel::module() const {
  return state_->original ? state_->original->module : state_->module;
}

const std::vector<FieldBinding>& Kernel::fields() const {
  return state_->original ? state_->original->fields : state_->fields;
}

Rounding Kernel::rounding() const { return state_->rounding; }

const ir::Signature& Kernel::signature() const { return module().signature; }

Context& Kernel::context() const { return *state_->context; }

}  // namespace taichi_like::detail
