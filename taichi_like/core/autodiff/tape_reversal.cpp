// The backward pass. If a segment's images do not fit the budget, it is split by binomial
// checkpointing (Griewank and Walther, "Revolve", 2000), which minimises the steps to recompute.
#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <ranges>
#include <utility>

#include "codegen/autodiff/load_log.h"
#include "codegen/autodiff/normalise.h"
#include "taichi_like/core/autodiff/tape.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

// With fewer checkpoints the time is almost quadratic in the steps, so this overrides the budget.
constexpr std::size_t kFewestCheckpoints = 4;
constexpr std::size_t kStepsBetweenPolls = 64;
constexpr std::int64_t kFirstLogLength = 1 << 16;

// How many of `steps` to recompute before placing the next checkpoint, given `slots` free ones. Of
// the optimal splits this is the latest, which leaves the longest stretches to reverse from images.
std::size_t binomial_split(std::size_t steps, std::size_t slots) {
  double with_fewer_runs = 1;  // the most steps that one fewer recomputation of each can reverse
  double runs = 1;
  // Unlike in the classical scheme, the last step needs a slot too, for its images.
  const auto free = static_cast<double>(std::max<std::size_t>(slots, 2) - 1);
  while (with_fewer_runs * (free + runs) / runs < static_cast<double>(steps)) {
    with_fewer_runs *= (free + runs) / runs;
    ++runs;
  }
  const double with_fewer_of_both = with_fewer_runs * free / (free + runs - 1);
  const double rest = static_cast<double>(steps) - with_fewer_of_both;
  return static_cast<std::size_t>(
      std::clamp(rest, 1.0, std::min(with_fewer_runs, static_cast<double>(steps - 1))));
}

}  // namespace

// The backward half of activity analysis: marks the variables that a user's gradient depends on.
void Tape::find_useful() {
  for (const Step& step : steps_ | std::views::reverse) {
    if (step.use == nullptr || step.use->treatment == Treatment::kConstant) continue;
    Operands& operands = step.use->operands;
    for (const Argument& argument : step.arguments)
      operands[argument.buffer] = argument.is_constant ? nullptr : &argument.variable->self();
    const codegen::Dataflow& flow = step.launch.kernel->derived().dataflow();
    for (ir::BufferId id = 0; id < operands.size(); ++id) {
      if (operands[id] == nullptr || !operands[id]->is_useful || operands[id]->is_constant)
        continue;
      for (const ir::BufferId source : flow.sources[id]) {
        if (operands[source] != nullptr) operands[source]->is_useful = true;
      }
    }
  }
}

void Tape::check_gradients_read() const {
  for (const Variable& primal : variables_) {
    if (!primal.derivative || primal.used.empty()) continue;
    const auto is_its_gradient = [&](const Variable& other) {
      return other.is_derivative && !other.read_again.empty() &&
             other.field->binding().memory == primal.derivative->binding().memory &&
             other.field->address() == primal.derivative->address() &&
             other.field->binding().node == primal.derivative->binding().node;
    };
    if (std::ranges::none_of(variables_, is_its_gradient)) continue;
    refuse(
        fmt::format("a kernel computes with the gradient of the field made at {}, which the "
                    "backward pass changes. Copy that gradient to another field before the tape",
                    primal.field->binding().memory->origin()));
  }
}

// An adjoint must not activate cells in a layout that the backward pass restores or iterates over.
// So during that pass, the gradients of its fields live in a hidden twin of the layout.
std::shared_ptr<Field> Tape::gradient_of(Variable& variable) {
  const bool is_moved = variable.layout != nullptr && variable.layout->is_rewound;
  return variable.derivative && !is_moved ? variable.derivative : hidden_derivative(variable);
}

void Tape::move_sparse_gradients(bool to_hidden) {
  const std::scoped_lock lock(context_->launch_mutex());
  for (Variable& variable : variables_) {
    if (!variable.derivative || variable.layout == nullptr || !variable.layout->is_rewound)
      continue;
    Field& own = *variable.derivative;
    Field& hidden = *hidden_derivative(variable);
    FieldDerivatives::OfKind& facts = (*variable.state)[kind_];
    if (!facts.to_hidden) {
      // A gradient that shares its field's layout must not activate cells when it is copied back.
      const bool shares_cells = own.binding().tree == variable.layout->tree;
      facts.from_hidden =
          own.copier(hidden, shares_cells ? Field::Copy::kActiveCells : Field::Copy::kAll);
      facts.to_hidden = hidden.copier(own, Field::Copy::kAll);
    }
    (to_hidden ? facts.to_hidden : facts.from_hidden)->run({}, {}, {});
  }
}

bool Tape::is_paired(const Step& step, ir::BufferId id) const {
  if (!step.use->recipe.is_paired[id]) return false;
  const Variable& variable = *step.use->operands[id];
  if (!variable.tree) return variable.is_useful;
  return std::ranges::any_of(variable.members,
                             [](const Variable* own) { return own->varies && own->is_useful; });
}

// Returns null if the step's adjoint would do nothing.
const Derived* Tape::adjoint_of(const Step& step) {
  Use& use = *step.use;
  std::vector<bool> paired_arrays;
  for (const Argument& argument : step.arguments) {
    use.operands[argument.buffer] = &argument.variable->self();
    paired_arrays.push_back(is_paired(step, argument.buffer));
  }
  const auto [entry, is_new] = use.adjoints.try_emplace({std::move(paired_arrays), step.is_logged});
  if (!is_new) return entry->second.kernel ? &entry->second : nullptr;

  DerivedKernels& derived = step.launch.kernel->derived();
  Recipe recipe = use.recipe;
  bool has_work = false;
  for (ir::BufferId id = 0; id < recipe.is_paired.size(); ++id) {
    recipe.is_paired[id] = is_paired(step, id);
    has_work |= recipe.is_paired[id] && derived.dataflow().is_written[id];
  }
  if (!has_work) return nullptr;
  std::vector<std::shared_ptr<Field>> partners(recipe.is_paired.size());
  for (ir::BufferId id = 0; id < partners.size(); ++id) {
    if (!recipe.is_paired[id]) continue;
    if (const ir::Location spoiler = use.effects->spoils_extremum[id]; spoiler.line != 0) {
      codegen::refuse_derivative(
          step.launch.kernel->signature(), spoiler,
          "it changes the result of its own atomic minimum or maximum, whose "
          "winner then cannot be found. Do that in a second kernel.");
    }
    const FieldBinding* field = derived.binding_of(id);
    if (field == nullptr) continue;
    Variable& variable = *use.operands[id];
    partners[id] = variable.tree ? hidden_layout(variable).handle(field->node, field->role)
                                 : gradient_of(variable);
  }
  entry->second = derived.derive(
      recipe, partners, step.is_logged ? use.effects->is_overwritten : std::vector<bool>());
  return &entry->second;
}

// The array arguments for recomputing a step. Foreign arrays are replaced by their snapshots, or by
// duplicates in `scratch` if the step writes them.
std::vector<ArrayView> Tape::inputs_of(const Step& step, std::vector<ForeignCopy>& scratch) {
  std::vector<ArrayView> arrays = step.launch.arrays;
  const codegen::Dataflow& flow = step.launch.kernel->derived().dataflow();
  std::map<const ForeignCopy*, std::size_t> duplicates;
  scratch.clear();
  for (const Argument& argument : step.arguments) {
    if (argument.before && flow.is_written[argument.buffer] &&
        duplicates.emplace(argument.before.get(), scratch.size()).second)
      scratch.push_back(foreign_copies_.duplicate(*argument.before));
  }
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const ForeignCopy* before = step.arguments[k].before.get();
    if (before == nullptr) continue;
    const auto duplicate = duplicates.find(before);
    arrays[k] = (duplicate == duplicates.end() ? *before : scratch[duplicate->second])
                    .stand_in_for(arrays[k]);
  }
  return arrays;
}

// Reruns a step from its initial state to fill the log, growing the log until it fits. Sets
// `arrays` to the arguments as the rerun left them.
ArrayView Tape::write_log(const Step& step, const Derived& adjoint, std::vector<ArrayView>& arrays,
                          std::vector<ForeignCopy>& scratch) {
  const std::size_t entry_bytes = ir::byte_size(adjoint.log_type);
  std::vector<abi::Word> results(adjoint.logger->signature().results.size());
  if (!adjoint.log_length) {
    Recording::forbid(
        fmt::format("the adjoint of the kernel {}, which overwrites what it has read in "
                    "loops of unknown length,",
                    step.launch.kernel->signature().name),
        "write the new values to another field");
  }
  for (std::int64_t length = adjoint.log_length.value_or(kFirstLogLength);;) {
    if (length >= codegen::LoadLog::kMostEntries) {
      refuse(
          fmt::format("kernel `{}` overwrites over 2^30 values that it has read. Split its "
                      "steps among several launches",
                      step.launch.kernel->signature().name));
    }
    if (!log_ || log_->size() < length * entry_bytes) {
      log_.reset();
      log_ = context_->device().allocate_uninitialized(length * entry_bytes,
                                                       "a log of the tape of " + origin_);
      if (const auto recording = Recording::current()) recording->keep(log_);
    }
    ArrayView log{.data = runtime::host_pointer(log_->address()),
                  .on_host = context_->cpu() != nullptr,
                  .padded = true};
    log.shape[0] =
        std::min<std::int64_t>(log_->size() / entry_bytes, codegen::LoadLog::kMostEntries);
    log.strides[0] = 1;
    arrays = inputs_of(step, scratch);
    arrays.push_back(log);
    adjoint.logger->run(step.launch.params, arrays, results, step.random_key);
    arrays.pop_back();
    if (adjoint.log_length) return log;
    length = 0;
    context_->device().copy_to_host(&length, log_->address(), entry_bytes);
    if (length <= log.shape[0] && length < codegen::LoadLog::kMostEntries) return log;
    undo(step, true, true);
  }
}

// Restores the images that the step's own adjoint needs (`own`), or that earlier steps' do
// (`others`).
void Tape::undo(const Step& step, bool own, bool others) {
  auto image = step.undo.rbegin();
  for (const Overwrite& overwrite : step.overwrites | std::views::reverse) {
    if (!overwrite.is_for_adjoint) continue;
    if (overwrite.is_for_own_adjoint ? own : others) image->restore();
    ++image;
  }
}

void Tape::run_adjoint(const Step& step, const Derived& adjoint) {
  for (const Image& image : step.inputs) image.restore();
  undo(step, true, step.is_logged);
  std::vector<ArrayView> arrays = step.launch.arrays;
  std::vector<ForeignCopy> scratch;
  std::optional<ArrayView> log;
  if (step.is_logged) log = write_log(step, adjoint, arrays, scratch);
  for (std::size_t k = 0; k < step.arguments.size(); ++k) {
    const Argument& argument = step.arguments[k];
    const ArrayView& own = step.launch.arrays[k];
    const ForeignCopy* copy = (argument.after ? argument.after : argument.before).get();
    if (copy != nullptr && !log) arrays[k] = copy->stand_in_for(own);
    if (!is_paired(step, argument.buffer)) continue;
    Variable& variable = argument.variable->self();
    arrays.push_back(argument.gradient       ? *argument.gradient
                     : variable.is_foreign() ? shadow_of(variable, own)
                                             : view_in(*gradient_of(variable), own));
  }
  if (log) arrays.push_back(*log);
  adjoint.kernel->run(step.launch.params, arrays, {}, step.random_key);
}

void Tape::reverse(Step& step) {
  if (step.is_replaced) {
    move_sparse_gradients(false);
    step.backward();
    move_sparse_gradients(true);
    return;
  }
  const std::scoped_lock lock(context_->launch_mutex());
  context_->require_open();
  if (step.backward) step.backward();
  const Derived* adjoint = step.use == nullptr ? nullptr : adjoint_of(step);
  if (adjoint != nullptr) run_adjoint(step, *adjoint);
  undo(step, adjoint == nullptr || step.is_logged, true);
  step.undo.clear();
}

void Tape::repeat(const Step& step) {
  const std::scoped_lock lock(context_->launch_mutex());
  context_->require_open();
  for (const Image& image : step.outputs) image.restore();
  if (!step.launch.kernel || !step.is_repeatable) return;
  for (const Image& image : step.inputs) image.restore();
  std::vector<ForeignCopy> scratch;
  Kernel& kernel = step.launch.kernel->derived().silent();
  std::vector<abi::Word> results(kernel.signature().results.size());
  kernel.run(step.launch.params, inputs_of(step, scratch), results, step.random_key);
  if (++statistics_.repeated_steps % kStepsBetweenPolls == 0 && poll_) poll_();
}

Checkpoint Tape::checkpoint_for(std::size_t first, std::size_t end) {
  const std::scoped_lock lock(context_->launch_mutex());
  Checkpoint checkpoint;
  for (std::size_t k = first; k < end; ++k) {
    for (const Overwrite& overwrite : steps_[k].overwrites) {
      if (!checkpoint.covers(*overwrite.unit, overwrite.box))
        checkpoint.add(take_image(*overwrite.unit, overwrite.box));
    }
  }
  return checkpoint;
}

void Tape::reverse_with_images(std::size_t first, std::size_t end) {
  for (std::size_t k = first; k < end; ++k) {
    const std::scoped_lock lock(context_->launch_mutex());
    for (const Overwrite& overwrite : steps_[k].overwrites) {
      if (overwrite.is_for_adjoint)
        steps_[k].undo.push_back(take_image(*overwrite.unit, overwrite.box));
    }
    repeat(steps_[k]);
  }
  for (std::size_t k = end; k-- > first;) reverse(steps_[k]);
}

// Reverses steps [first, end). On entry and on return, the fields hold the state in `start`, which
// is that before step `first`.
void Tape::reverse_from(const Checkpoint& start, std::size_t first, std::size_t end) {
  while (first < end) {
    std::size_t needed = 0;
    for (std::size_t k = first; k < end; ++k) {
      for (const Overwrite& overwrite : steps_[k].overwrites) {
        if (!overwrite.is_for_adjoint) continue;
        const Variable& unit = *overwrite.unit;
        needed += unit.tree ? unit.largest_image
                            : elements_in(overwrite.box) * unit.field->element_bytes();
      }
    }
    const std::size_t room =
        budget() - std::min(budget(), image_pool_->bytes_in_use() - fixed_bytes_);
    const std::size_t state = std::max<std::size_t>(std::min(start.bytes(), state_bytes_), 1);
    const std::size_t slots =
        std::max(room / state, kFewestCheckpoints - std::min(depth_, kFewestCheckpoints - 1));
    // A step's images are often smaller than a checkpoint, so count in checkpoint-sized units.
    const std::size_t units = (needed + state - 1) / state;
    std::size_t middle = first;
    if (units <= slots || end - first == 1) {
      reverse_with_images(first, end);
    } else {
      const std::size_t skipped = binomial_split(units, slots) * (end - first) / units;
      middle += std::clamp<std::size_t>(skipped, 1, end - first - 1);
      for (std::size_t k = first; k < middle; ++k) repeat(steps_[k]);
      ++depth_;
      reverse_from(checkpoint_for(middle, end), middle, end);
      --depth_;
    }
    const std::scoped_lock lock(context_->launch_mutex());
    start.restore();
    end = middle;
  }
}

void Tape::reverse_all() {
  std::size_t end = steps_.size();
  for (; !segments_.empty(); segments_.pop_back()) {
    const Segment& last = segments_.back();
    {
      const std::scoped_lock lock(context_->launch_mutex());
      last.checkpoint.restore();
    }
    reverse_from(last.checkpoint, last.first, end);
    end = last.first;
  }
  while (end-- > 0) {
    reverse(steps_[end]);
    if (end % kStepsBetweenPolls == 0 && poll_) poll_();
  }
}

void Tape::run_backwards(const std::function<void()>& poll) {
  std::unique_lock lock(context_->launch_mutex());
  context_->require_open();
  stop();
  poll_ = poll;
  if (!failure_.empty()) {
    refuse(
        fmt::format("kernel `{}` failed inside it, and may have done part of its work. Begin "
                    "the tape again after the failure",
                    failure_));
  }
  find_useful();
  check_gradients_read();
  std::vector<Image> last_values;
  for (Variable& variable : variables_) {
    for (const Box& box : variable.changed_backwards)
      last_values.emplace_back(*image_pool_, variable, box);
    if (variable.tree && !variable.read_again.empty()) variable.is_rewound = true;
  }
  // Outputs, inputs and last values cannot be recomputed, so they are outside the budget.
  fixed_bytes_ = image_pool_->bytes_in_use() - undo_bytes_;
  for (const Segment& segment : segments_) fixed_bytes_ -= segment.checkpoint.bytes();
  for (Variable& variable : variables_) {
    // Create hidden gradients now, for adjoints that the user's backward functions launch.
    if (variable.field && variable.varies && variable.is_useful) gradient_of(variable);
  }
  move_sparse_gradients(true);
  lock.unlock();
  const auto finish = [&] {
    lock.lock();
    for (const Image& image : last_values) image.restore();
    move_sparse_gradients(false);
  };
  try {
    reverse_all();
  } catch (...) {
    if (context_->is_open()) finish();
    throw;
  }
  finish();
}

}  // namespace taichi_like::detail
