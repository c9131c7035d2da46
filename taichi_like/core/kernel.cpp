#include "taichi_like/core/kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "codegen/autodiff/autodiff.h"
#include "codegen/autodiff/normalise.h"
#include "codegen/driver/pass_table.h"
#include "codegen/errors.h"
#include "codegen/ir/printer.h"
#include "taichi_like/core/autodiff/differentiator.h"
#include "taichi_like/core/graph/fuser.h"
#include "taichi_like/core/launch/determinism_warnings.h"
#include "taichi_like/core/launch/exact_sums.h"
#include "taichi_like/core/launch/executor.h"
#include "taichi_like/core/launch/launch_storage.h"
#include "taichi_like/core/launch/quantised_fields.h"
#include "taichi_like/core/launch/schedule.h"
#include "taichi_like/core/launch/sparse_memory.h"
#include "taichi_like/core/launch/specialisations.h"
#include "taichi_like/core/launch/stream.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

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

}  // namespace

struct Kernel::State {
  std::shared_ptr<Context> context;
  ir::Module module;
  std::vector<FieldBinding> fields;
  Rounding rounding;
  ExtremumTargets extremum_targets;
  std::vector<QuantisedTarget> quantised_targets;
  bool has_quantised_fields = false;
  std::vector<ArrayParameter> parameters;
  bool draws = false;                  // it draws random numbers
  std::optional<SparseMemory> sparse;  // its columns follow the kernel's own arrays
  std::optional<ExactSums> exact;      // its accumulators follow the sparse columns

  // The constructor's module and fields, if they have been rewritten.
  struct Original {
    ir::Module module;
    std::vector<FieldBinding> fields;
  };
  std::optional<Original> original;
  std::unique_ptr<DerivedKernels> derived;
  std::unique_ptr<Specialisations> specialisations;
  std::unique_ptr<Schedule> schedule;

  void lower_quantised_fields() {
    if (std::ranges::all_of(fields, [](const FieldBinding& field) { return !field.packing; }))
      return;
    const bool checks_bounds = context->settings().debug || context->settings().check_out_of_bound;
    const QuantisedFields quantised(module, fields);
    has_quantised_fields = true;
    quantised_targets = quantised.targets();
    original = {quantised.lower_as_written(module, checks_bounds), fields};
    module = quantised.lower(std::move(module), checks_bounds);
  }

  void add_hidden_memory() {
    const Settings& settings = context->settings();
    const bool is_sparse = std::ranges::any_of(
        fields, [](const FieldBinding& field) { return field.tree != nullptr; });
    const bool has_exact_sums = settings.deterministic || rounding == Rounding::kRepeatable;
    if (!is_sparse && !has_exact_sums) return;
    if (settings.deterministic) warn_of_races(*context, module, fields);
    if (!original) original = {module, fields};
    // Insert bounds checks now, before the user's indices are lowered.
    module =
        codegen::canonicalise(std::move(module), settings.debug || settings.check_out_of_bound);
    const auto first_sparse = static_cast<ir::BufferId>(module.signature.buffers.size());
    if (is_sparse) sparse.emplace(module, fields);
    if (settings.deterministic) warn_of_inexact_sums(*context, module);
    if (has_exact_sums) exact.emplace(*context, module, fields, first_sparse);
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

  codegen::CompileOptions options_for(std::span<const abi::Word> params,
                                      std::span<const ArrayView> arrays) const {
    codegen::CompileOptions options = specialisations->options_for(params, arrays);
    if (exact) exact->require_apart(options.arrays);
    return options;
  }

  // `arrays` includes the hidden ones.
  Specialisation& specialise(std::span<const abi::Word> params, std::span<const ArrayView> arrays,
                             bool may_unlock) const {
    for (;;) {
      if (Specialisation* found = specialisations->find(params, arrays)) return *found;
      specialisations->add(options_for(params, arrays), may_unlock);
    }
  }

  // Compiles before the launch begins, since hidden arrays may move while the lock is released. The
  // launch itself then compiles, under the lock, only if a pool has outgrown its code.
  void compile_first(std::span<const abi::Word> params, std::span<const ArrayView> arrays) const {
    if (!specialisations->empty()) return;
    codegen::CompileOptions options = options_for(params, with_hidden(arrays).views);
    specialisations->add(std::move(options), true);
  }

  runtime::Address scratch(std::size_t bytes, Stream* stream) const {
    return stream != nullptr ? stream->scratch(bytes) : context->scratch(bytes);
  }

  // Null unless the launch could be fused while it waits in a GPU's batch.
  runtime::LaunchNote* note_for_batch(Specialisation& code, const Launch& launch) const {
    Fuser* fuser = context->cuda() != nullptr ? Fuser::of(*context) : nullptr;
    if (fuser == nullptr) return nullptr;
    fuser->do_chores();
    if (sparse || hidden_arrays() != 0 || !context->settings().batch_launches ||
        !code.tuner().is_settled())
      return nullptr;
    Candidates& candidates = code.candidates();
    if (!fuser->is_forced() && !candidates.is_worth_describing(launch.variant, launch.arrays))
      return nullptr;
    runtime::LaunchNote& note =
        candidates.describe({*context->executor(), module, code.options(), launch.variant},
                            launch.arguments, launch.arrays);
    if (!note.kernel) return nullptr;
    const Fusible& kernel = *Candidate(note).kernel;
    note.is_long = fuser->is_forced() || fuser->may_lead_block(kernel);
    note.expects_more = fuser->is_forced() || kernel.was_blocked;
    return &note;
  }

  // Runs tasks from `first_task` on: all of them, unless a pool may have to grow in between.
  // Returns the task to resume at, or nothing if the launch is over.
  std::optional<std::size_t> run(Specialisation& code, std::span<const abi::Word> params,
                                 std::span<const ArrayView> arrays, abi::Word random_key,
                                 std::size_t first_task, Transcript& transcript,
                                 Stream* stream = nullptr) {
    Executor& executor = *Executor::of(*context);
    const Variant& variant = code.tuner().next(executor);
    LaunchStorage<abi::Word, 128> storage(variant.arguments.size());
    const std::span<abi::Word> words = storage.span();
    fill_arguments(variant, params, arrays, words);
    words[abi::kRandomKeyWord] = random_key;
    if (variant.scratch_bytes != 0)
      words[abi::kScratchWord] = scratch(variant.scratch_bytes, stream);

    Launch launch{variant, words, parameters, arrays, code.tuner().wants_time(), first_task};
    if (stream != nullptr) launch.side = stream->side();
    launch.note = note_for_batch(code, launch);
    if (sparse) {
      launch.end_task = sparse->end_of_run(variant, first_task);
      launch.is_interruptible = !sparse->frees_blocks();  // a pool must not be left half sorted
    }
    executor.run(launch);
    transcript.append(launch.transcript);
    if (launch.is_trial) code.tuner().add_launch(executor, launch);  // this may destroy `variant`
    if (!sparse || launch.end_task == 0 || transcript.stopped) return std::nullopt;
    if (sparse->grow_if_short(variant, launch.end_task - 1)) return launch.end_task - 1;
    return launch.end_task < variant.plan.tasks.size() ? std::optional(launch.end_task)
                                                       : std::nullopt;
  }

  std::optional<std::size_t> run_with_hidden(std::span<const abi::Word> params,
                                             std::span<const ArrayView> arrays,
                                             abi::Word random_key, std::size_t first_task,
                                             Transcript& transcript) {
    const AllArrays all = with_hidden(arrays);
    return run(specialise(params, all.views, false), params, all.views, random_key, first_task,
               transcript);
  }

  void run_sparse(SparseMemory& memory, std::span<const abi::Word> params,
                  std::span<const ArrayView> arrays, abi::Word random_key, Transcript& transcript) {
    const SparseMemory::Pin pin(memory);
    std::optional<std::size_t> task = 0;
    try {
      while (task) {
        memory.reserve();
        task = run_with_hidden(params, arrays, random_key, *task, transcript);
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
  state_->lower_quantised_fields();
  state_->extremum_targets = find_extremum_targets(this->module());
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
  state_->specialisations = std::make_unique<Specialisations>(
      Specialisations::Source{*state_->context, m, state_->fields, state_->parameters,
                              state_->hidden_arrays(), state_->sparse || state_->exact});
}

Kernel::~Kernel() = default;

void Kernel::set_schedule(std::unique_ptr<Schedule> schedule) {
  // Such a kernel has no adjoint of its own, for which an extremum would need a variant.
  if (schedule->has_loops()) state_->extremum_targets = {};
  state_->schedule = std::move(schedule);
}

bool Kernel::has_schedule() const { return state_->schedule != nullptr; }

void Kernel::launch(std::span<const abi::Word> params, std::span<const ArrayView> arrays,
                    std::span<abi::Word> results, Stream* stream) {
  // A tape follows each segment as a launch of its own.
  if (state_->schedule && !Recording::current())
    return state_->schedule->launch(params, arrays, results);
  if (state_->context->is_differentiating() && !state_->schedule &&
      Differentiator::take_launch(*this, params, arrays, results))
    return;
  run(params, arrays, results, {}, stream);
}

void Kernel::run(std::span<const abi::Word> params, std::span<const ArrayView> arrays,
                 std::span<abi::Word> results, std::optional<abi::Word> earlier_key,
                 Stream* stream) {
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
  // Two launches could not share such memory at once.
  if (has_moving_memory()) stream = nullptr;
  // Launches that write different fields may still write the same words.
  if (state_->has_quantised_fields) stream = nullptr;
  if (has_moving_memory()) state_->compile_first(params, arrays);
  Specialisation* code = has_moving_memory() ? nullptr : &state_->specialise(params, arrays, true);
  abi::Word random_key = earlier_key.value_or(0);
  if (state_->draws && !earlier_key) {
    random_key = abi::random_key(context.random_counter());
    context.count_random_launches(1);
  }
  Transcript transcript;
  if (code != nullptr) {
    state_->run(*code, params, arrays, random_key, 0, transcript, stream);
  } else if (state_->sparse) {
    state_->run_sparse(*state_->sparse, params, arrays, random_key, transcript);
  } else {
    state_->run_with_hidden(params, arrays, random_key, 0, transcript);
  }
  if (!results.empty()) {
    context.device().copy_to_host(results.data(), state_->scratch(results.size_bytes(), stream),
                                  results.size_bytes());
    for (std::size_t k = 0; k < results.size(); ++k) {
      results[k] = ir::Constant::of_bits(signature.results[k], results[k]).bits;
    }
  }
  context.executor()->collect(transcript);
  lock.unlock();
  context.deliver(transcript);
}

void Kernel::compile(std::span<const abi::Word> params, std::span<const ArrayView> arrays) {
  if (state_->schedule) return state_->schedule->compile(params, arrays);
  const std::scoped_lock lock(state_->context->launch_mutex());
  state_->context->require_open();
  has_moving_memory() ? state_->compile_first(params, arrays)
                      : void(state_->specialise(params, arrays, true));
}

PreparedLaunch Kernel::prepare(std::span<const abi::Word> params,
                               std::span<const ArrayView> arrays) {
  state_->context->require_open();
  const State::AllArrays all = state_->with_hidden(arrays);
  arrays = all.views;
  Specialisation& code = state_->specialise(params, arrays, false);
  const Variant& variant = code.tuner().next(*Executor::of(*state_->context));
  PreparedLaunch launch{&variant, variant.arguments, state_->draws, code.tuner().is_settled()};
  fill_arguments(variant, params, arrays, launch.arguments);
  return launch;
}

Kernel::Description Kernel::describe_for_fusion(std::span<const abi::Word> params,
                                                std::span<const ArrayView> arrays) {
  const auto refuse = [&](std::string_view why) {
    return Description{std::make_shared<runtime::LaunchNote>(),
                       fmt::format("{} {}", signature().name, why)};
  };
  if (has_schedule()) return refuse("has a do_while loop or parallel sections");
  if (state_->sparse) return refuse("uses a sparse layout");
  if (has_moving_memory()) return refuse("has exact sums");
  if (context().cuda() != nullptr && !std::ranges::all_of(arrays, &ArrayView::padded))
    return refuse("uses another library's array");
  const PreparedLaunch launch = prepare(params, arrays);
  Specialisation& code = state_->specialise(params, arrays, false);
  const runtime::LaunchNote& note = code.candidates().describe(
      {*context().executor(), state_->module, code.options(), *launch.variant}, launch.arguments,
      arrays);
  return note.kernel ? Description{std::make_shared<runtime::LaunchNote>(note)}
                     : refuse(code.candidates().obstacle());
}

Inspection Kernel::inspect(std::span<const ArrayView> arrays) const {
  if (state_->schedule) return state_->schedule->inspect(arrays);
  Context& context = *state_->context;
  const std::scoped_lock lock(context.launch_mutex());
  context.require_open();
  const codegen::Target& target = Executor::of(context)->target();
  const State::AllArrays all = state_->with_hidden(arrays);
  std::unique_ptr<Specialisation> lowered;
  const Specialisation* code = state_->specialisations->find({}, all.views);
  if (code == nullptr) {
    lowered = state_->specialisations->lower_only(state_->options_for({}, all.views));
    code = lowered.get();
  }
  const Variant& variant = code->current();
  const ir::Module& m = variant.module;

  codegen::Listing listing = target.list(m, variant.plan);
  Inspection inspection{ir::print(m), std::move(listing.llvm_ir), std::move(listing.assembly)};
  inspection.hash = codegen::ir_hash(state_->module, target, code->options());
  for (std::size_t k = 0; k < variant.plan.tasks.size(); ++k) {
    const codegen::TaskLaunch& task = variant.plan.tasks[k];
    if (task.loop == ir::kNoId) continue;
    const ir::Plan& plan = m.plan(task.task);
    const std::string tuning = code->tuner().describe(target, k);
    inspection.loops.push_back({ir::describe(m.signature, m[task.task].location), plan.lanes,
                                tuning.empty() ? plan.reason : plan.reason + "; " + tuning});
  }
  return inspection;
}

DerivedKernels& Kernel::derived() {
  if (state_->schedule && state_->schedule->has_loops()) {
    const auto& all = module().instructions;
    const auto first = std::ranges::find_if(all, [](const auto& at) { return at.location.line; });
    codegen::refuse_derivative(signature(), first->location,
                               "only a Tape knows how often its do_while loop has run. Launch it "
                               "under ti.ad.Tape.");
  }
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

const std::vector<QuantisedTarget>& Kernel::quantised_targets() const {
  return state_->quantised_targets;
}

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
