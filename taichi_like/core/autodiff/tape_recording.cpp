// The recording half of the tape. Before a step overwrites values that an adjoint will read, it
// saves an image of them. Once the images exceed a sixth of the budget, it keeps only one
// checkpoint for each segment of steps, and merges pairs of segments whenever those exceed two
// thirds.
#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include "runtime/cpu/host_resources.h"
#include "runtime/memory/byte_size.h"
#include "taichi_like/core/autodiff/tape.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

// A larger budget gains little: faulting in fresh pages costs about as much as recomputing steps.
constexpr std::size_t kUsualBudgetBytes = 224 * runtime::kMiB;
constexpr std::size_t kUsualStatesInBudget = 112;
constexpr std::size_t kMostChangedBoxes = 8;

ByteRange bytes_of(const ir::Buffer& buffer, ArrayView view, BoxView box) {
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    view.data = static_cast<std::byte*>(view.data) +
                (box[axis].begin * view.strides[axis] * ir::byte_size(buffer.type));
    view.shape[axis] = box[axis].size();
  }
  return range_of(buffer, view);
}

ByteRange hull_of(ByteRange a, ByteRange b) {
  if (a.begin == a.end || b.begin == b.end) return a.begin == a.end ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

bool has(const std::vector<const Variable*>& variables, const Variable& wanted) {
  return std::ranges::count(variables, &wanted) != 0;
}

}  // namespace

class Tape::Boxes {
 public:
  Boxes(const Call& call, const codegen::Effects& effects, bool may_read,
        std::vector<codegen::Interval>& terms)
      : regions(effects.regions) {
    const auto extent = [&](ir::BufferId id, std::uint32_t axis) {
      return call.views[id]->shape[axis];
    };
    const auto load = [&](ir::BufferId id, std::vector<std::int64_t> index,
                          std::uint32_t component) -> std::optional<abi::Word> {
      const Variable& variable = *call.operands[id];
      if (!may_read || !variable.field || variable.layout != nullptr) return std::nullopt;
      const ir::Buffer& buffer = call.kernel.signature().buffers[id];
      for (std::size_t axis = 0; axis < index.size(); ++axis) {
        index[axis] -= buffer.origin.empty() ? 0 : buffer.origin[axis];
        if (index[axis] < 0 || index[axis] >= buffer.shape[axis]) return std::nullopt;
      }
      abi::Word word = 0;
      if (component < buffer.components) variable.field->read(index, component, {&word, 1});
      return word;
    };
    effects.ranges.evaluate({call.params, std::ref(extent), std::ref(load)}, terms);
    starts_.reserve(regions.size());
    spans_.reserve(3 * regions.size());
    for (const codegen::Region& region : regions) {
      const ir::Buffer& buffer = call.kernel.signature().buffers[region.buffer];
      starts_.push_back(spans_.size());
      for (std::uint32_t axis = 0; axis < region.axes.size(); ++axis) {
        const auto& [term, offsets] = region.axes[axis];
        const codegen::Interval base = term < 0 ? codegen::Interval{} : terms[term];
        const codegen::Wide origin = buffer.origin.empty() ? 0 : buffer.origin[axis];
        const std::int64_t length =
            buffer.kind == ir::BufferKind::Array ? extent(region.buffer, axis) : buffer.shape[axis];
        const auto inside = [&](codegen::Wide index) {
          return static_cast<std::int64_t>(std::clamp<codegen::Wide>(index - origin, 0, length));
        };
        spans_.push_back({inside(base.low + offsets.low), inside(base.high + offsets.high + 1)});
      }
    }
  }

  BoxView operator[](std::size_t region) const {
    return BoxView(spans_).subspan(starts_[region], regions[region].axes.size());
  }

  const std::vector<codegen::Region>& regions;

 private:
  std::vector<std::size_t> starts_;
  std::vector<Span> spans_;
};

Tape::Tape(std::shared_ptr<Context> context, std::string origin, Options options)
    : Differentiator(std::move(context), Derivative::kGradient, std::move(origin)),
      options_(options),
      image_pool_(std::make_shared<ImagePool>(
          *context_, "the values that the tape of " + origin_ + " keeps")) {}

std::shared_ptr<Tape> Tape::begin(std::shared_ptr<Context> context, std::string origin,
                                  Options options) {
  auto tape = std::make_shared<Tape>(std::move(context), std::move(origin), options);
  tape->open(options.clears_gradients);
  try {
    const Unobserved unobserved;
    if (options.clears_gradients) clear_derivatives(*tape->context_, Derivative::kGradient);
    if (const auto recording = Recording::current()) recording->keep(tape->image_pool_);
  } catch (...) {
    tape->close();
    throw;
  }
  return tape;
}

void Tape::include(const Field& field) {
  const std::scoped_lock lock(context_->launch_mutex());
  variable_of(field);
}

void Tape::close() {
  const std::scoped_lock lock(context_->launch_mutex());
  steps_.clear();
  segments_.clear();
  uses_.clear();
  last_inputs_.clear();
  replaced_boxes_.clear();
  image_pool_.reset();
  log_.reset();
  poll_ = nullptr;
  Differentiator::close();
}

void Tape::meet_derivative(Field& derivative) {
  if (options_.clears_gradients)
    derivative.fill(std::vector<abi::Word>(derivative.element().size()));
}

std::size_t Tape::budget() const {
  if (options_.budget_bytes) return *options_.budget_bytes;
  // Leave room for the last values and the hidden gradients, which are outside the budget.
  const std::size_t room = free_bytes_ - std::min(free_bytes_, 2 * state_bytes_);
  return std::min(room / 4 * 3, std::max(kUsualBudgetBytes, kUsualStatesInBudget * state_bytes_));
}

Image Tape::take_image(Variable& unit, const Box& box) {
  if (free_bytes_ == 0) {
    const MemoryStats stats = context_->device().memory_stats();
    free_bytes_ = stats.cap_bytes - std::min(stats.cap_bytes, stats.in_use_bytes);
    if (context_->cpu() != nullptr && free_bytes_ > kUsualBudgetBytes)
      free_bytes_ =
          std::min({free_bytes_, runtime::free_host_bytes(), runtime::free_address_bytes()});
  }
  Image image(*image_pool_, unit, box);
  if (image.bytes() > unit.largest_image)
    state_bytes_ += image.bytes() - std::exchange(unit.largest_image, image.bytes());
  statistics_.peak_bytes = std::max(statistics_.peak_bytes, image_pool_->bytes_in_use());
  return image;
}

Tape::Use& Tape::use_for(const Call& call, const std::vector<bool>& varies) {
  const std::size_t count = varies.size();
  Recipe recipe{kind_, varies, treatment_ == Treatment::kConstant, true, !is_captured_};
  std::vector<int> aliases(count);
  std::iota(aliases.begin(), aliases.end(), 0);
  bool has_adjoint = false;
  for (ir::BufferId id = 0; id < count; ++id) {
    const Variable* variable = call.operands[id];
    if (variable == nullptr) continue;
    // A constant store cuts the gradient, unless no step has used the field yet: then it sets an
    // input.
    if (recipe.is_constant && !(call.flow.is_stored[id] && variable->is_used))
      recipe.is_paired[id] = false;
    if (call.flow.deactivates[id])
      recipe.is_paired[id] = std::ranges::any_of(variable->members, &Variable::varies);
    has_adjoint |= recipe.is_paired[id] && call.flow.is_written[id];
    for (ir::BufferId other = 0; other < id && call.views[id] != nullptr; ++other) {
      if (call.operands[other] != variable) continue;
      const std::vector<ir::Buffer>& buffers = call.kernel.signature().buffers;
      if (variable->is_foreign() && !range_of(buffers[id], *call.views[id])
                                         .intersects(range_of(buffers[other], *call.views[other])))
        continue;
      std::ranges::replace(aliases, int{aliases[id]}, int{aliases[other]});
    }
  }
  if (!has_adjoint || treatment_ == Treatment::kReplaced) recipe.is_paired.assign(count, false);
  std::deque<Use>& uses = uses_[&call.kernel];
  for (Use& use : uses) {
    if (use.treatment == treatment_ && use.recipe == recipe && use.aliases == aliases) return use;
  }
  const codegen::Effects& effects = call.kernel.derived().effects(recipe, aliases);
  return uses.emplace_back(
      Use{call.operands, std::move(recipe), std::move(aliases), treatment_, &effects});
}

// By default an adjoint runs on the state after its launch. Returns the variables that it must see
// as they were before the launch instead. If it needs one in both states, sets `step.is_logged`.
std::vector<const Variable*> Tape::find_early_reads(const Call& call, const Boxes& boxes,
                                                    Step& step) const {
  std::vector<const Variable*> early;
  std::vector<const Variable*> late;
  for (const codegen::Conflict& conflict : step.use->effects->conflicts) {
    const ir::BufferId read = boxes.regions[conflict.read].buffer;
    Variable& variable = *call.operands[read];
    const bool is_one_grid = !variable.is_foreign() || read == boxes.regions[conflict.write].buffer;
    if (conflict.needs_overlap && is_one_grid &&
        !overlap(boxes[conflict.read], boxes[conflict.write]))
      continue;
    if (conflict.writes_later) early.push_back(&variable.unit());
    if (conflict.writes_earlier) late.push_back(&variable.unit());
  }
  step.is_logged = std::ranges::find_first_of(early, late) != early.end();
  return early;
}

void Tape::keep_input(Step& step, Variable& variable, BoxView box) {
  const Box wide = variable.field->widened(box);
  auto last = last_inputs_.find(&variable);
  if (last == last_inputs_.end() || last->second.box() != wide || !last->second.is_current())
    last = last_inputs_.insert_or_assign(&variable, Image(*image_pool_, variable, wide)).first;
  step.inputs.push_back(last->second);
  note_change(variable, wide);
}

void Tape::mark_reads(const Call& call, const Boxes& boxes, Step& step,
                      const std::vector<const Variable*>& early, bool marks_early) {
  for (std::size_t k = 0; k < boxes.regions.size(); ++k) {
    const codegen::Region& region = boxes.regions[k];
    Variable& variable = *call.operands[region.buffer];
    if (variable.is_foreign() || is_empty(boxes[k])) continue;
    if (marks_early && treatment_ == Treatment::kReplaced && !variable.is_derivative)
      replaced_boxes_.emplace_back(&variable, Box(boxes[k].begin(), boxes[k].end()));
    if (!region.reads) continue;
    const bool is_needed = region.is_read_again || step.is_logged;
    if (is_needed && marks_early == (step.is_logged || has(early, variable.unit())))
      variable.read_again.add(boxes[k]);
    if (!marks_early) continue;
    variable.used.add(boxes[k]);
    if (variable.is_derivative && !region.writes) step.is_repeatable = false;
    const bool is_lent =
        variable.state && !variable.state->loan.expired() && !variable.is_derivative;
    if (is_lent && !variable.is_written && !is_captured_ && (is_needed || stride_ != 0))
      keep_input(step, variable, boxes[k]);
  }
}

void Tape::note_change(Variable& unit, BoxView box) {
  std::vector<Box>& changed = unit.changed_backwards;
  unit.is_rewound = true;
  if (std::ranges::any_of(changed, [&](const Box& known) { return contains(known, box); })) return;
  if (changed.size() < kMostChangedBoxes) {
    changed.emplace_back(box.begin(), box.end());
    return;
  }
  for (const Box& other : changed) extend(changed.front(), other);
  changed.resize(1);
  extend(changed.front(), box);
}

void Tape::note_write(Step& step, Variable& variable, BoxView box, const codegen::Region& how,
                      bool is_early) {
  Variable& unit = variable.unit();
  const auto is_needed = [](const Variable* member) { return !member->read_again.empty(); };
  bool is_for_adjoint = !variable.tree && variable.read_again.overlaps(box);
  if (unit.tree) {
    is_for_adjoint |= how.changes_structure && !unit.read_again.empty();
    is_for_adjoint |= how.deactivates && std::ranges::any_of(unit.members, is_needed);
  }
  const bool is_repeated = stride_ != 0 && (unit.tree || variable.used.overlaps(box) ||
                                            variable.set_by_host.overlaps(box));
  const bool is_output = stride_ != 0 && !(step.launch.kernel && step.is_repeatable);
  (step.launch.kernel ? variable.used : variable.set_by_host).add(box);
  if (!is_for_adjoint && stride_ == 0 && !step.is_logged) return;
  Box wide = unit.tree ? Box() : unit.field->widened(box);
  note_change(unit, wide);
  if (!is_for_adjoint && !is_repeated && !is_output) return;
  if (is_for_adjoint && unit.read_again.lies_within(wide)) {
    unit.read_again.clear();
    for (Variable* member : unit.members) member->read_again.clear();
  }
  for (Overwrite& known : step.overwrites) {
    if (known.unit != &unit || !contains(known.box, wide)) continue;
    known.is_for_adjoint |= is_for_adjoint;
    return;
  }
  step.overwrites.push_back({&unit, std::move(wide), is_for_adjoint, is_early});
}

void Tape::save_overwrites(Step& step) {
  for (const Overwrite& overwrite : step.overwrites) {
    if (stride_ == 0) {
      undo_bytes_ += step.undo.emplace_back(take_image(*overwrite.unit, overwrite.box)).bytes();
    } else if (Checkpoint& last = segments_.back().checkpoint;
               !last.covers(*overwrite.unit, overwrite.box)) {
      last.add(take_image(*overwrite.unit, overwrite.box));
    }
  }
}

void Tape::save_outputs(Step& step) {
  for (const Overwrite& overwrite : step.overwrites)
    step.outputs.emplace_back(*image_pool_, *overwrite.unit, overwrite.box);
}

// Snapshots the foreign arrays that the backward pass needs, since it must not touch the originals.
void Tape::copy_foreign(const Call& call, const Boxes& boxes, Step& step,
                        const std::vector<const Variable*>& early, bool is_before) {
  for (Argument& argument : step.arguments) {
    const Variable& variable = *argument.variable;
    if (!variable.is_foreign() || (is_before ? argument.before : argument.after)) continue;
    const auto is_alias = [&](ir::BufferId id) {
      return step.use->aliases[id] == step.use->aliases[argument.buffer];
    };
    ByteRange range;
    bool is_read_again = false;
    bool is_written = false;
    for (std::size_t k = 0; k < boxes.regions.size(); ++k) {
      const codegen::Region& region = boxes.regions[k];
      if (!is_alias(region.buffer)) continue;
      const ir::Buffer& buffer = call.kernel.signature().buffers[region.buffer];
      const ArrayView& view = *call.views[region.buffer];
      // A GPU launch uploads a host array whole, so the snapshot must be whole too.
      const bool is_staged = view.on_host && context_->cuda() != nullptr;
      range = hull_of(range, is_staged ? range_of(buffer, view) : bytes_of(buffer, view, boxes[k]));
      is_read_again |= region.is_read_again;
      is_written |= region.writes;
    }
    const bool is_read_late =
        is_read_again && is_written && !has(early, variable) && !step.is_logged;
    const bool runs_again = step.is_logged || (stride_ != 0 && step.is_repeatable);
    const bool is_wanted =
        is_before ? runs_again || (is_read_again && !is_read_late) : is_read_late;
    if (!is_wanted || range.begin == range.end ||
        (is_captured_ && !variable.is_written && !is_written))
      continue;
    if (is_captured_) {
      Recording::forbid(
          "a tape whose adjoints read what its kernels write to another library's array",
          "use an ndarray there");
    }
    // The owning library's version counter misses our kernels' writes, so mix in a count of those.
    const std::uint64_t counted = call.views[argument.buffer]->version;
    const std::uint64_t version =
        counted == 0 || is_written ? 0 : abi::random_key(counted) + variable.writes;
    const auto copy = foreign_copies_.take(range, variable.on_host, version);
    for (Argument& alias : step.arguments) {
      if (is_alias(alias.buffer)) (is_before ? alias.before : alias.after) = copy;
    }
  }
}

void Tape::end_step() {
  if (is_captured_) return;
  if (stride_ == 0) {
    if (undo_bytes_ == 0 || undo_bytes_ <= budget() / 6) return;
    stride_ = steps_.size();
    segments_.push_back({steps_.size()});
  }
  if (steps_.size() - segments_.back().first < stride_) return;
  std::size_t bytes = 0;
  for (const Segment& segment : segments_) bytes += segment.checkpoint.bytes();
  if (bytes > budget() / 3 * 2) {
    std::vector<Segment> merged;
    for (std::size_t k = 0; k < segments_.size(); ++k) {
      k % 2 == 0 ? merged.push_back(std::move(segments_[k]))
                 : merged.back().checkpoint.absorb(std::move(segments_[k].checkpoint));
    }
    segments_ = std::move(merged);
    stride_ *= 2;
  }
  if (steps_.size() - segments_.back().first >= stride_) segments_.push_back({steps_.size()});
}

void Tape::launch(const Call& given) {
  const std::vector<bool> varies = follow_flow(given);
  Kernel* kernel = &given.kernel;
  if (!kernel->extremum_targets().empty() && treatment_ != Treatment::kConstant) {
    for (const ir::BufferId id : codegen::extremum_targets(kernel->module())) {
      if (varies[id]) kernel = &given.kernel.derived().repeatable();
    }
  }
  const Call call{*kernel,    given.params,   given.arrays, given.results,
                  given.flow, given.operands, given.views};
  bool writes_state = false;
  for (ir::BufferId id = 0; id < varies.size(); ++id)
    writes_state |= call.flow.is_written[id] && !call.operands[id]->is_derivative;
  if (!writes_state) {
    kernel->run(call.params, call.arrays, call.results);
    return note_results(call, varies);
  }

  Step step{.launch = {kernel->shared_from_this(), call.params, call.arrays},
            .use = &use_for(call, varies),
            .random_key = abi::random_key(context_->random_counter()),
            .is_repeatable = call.flow.is_repeatable};
  for (ir::BufferId id = 0; id < varies.size() && !call.arrays.empty(); ++id) {
    const ArrayView* view = call.views[id];
    if (view == nullptr) continue;
    Argument& argument =
        step.arguments.emplace_back(Argument{id, call.operands[id], view->is_constant});
    if (view->gradient == nullptr) continue;
    argument.gradient = *view->gradient;
    if (const Field* owner = std::exchange(argument.gradient->owner, nullptr))
      step.launch.ndarrays.push_back(owner->binding().memory);
    if (is_captured_ && view->gradient->owner != nullptr)
      Recording::current()->keep(step.launch.ndarrays.back());
  }
  const Boxes boxes(call, *step.use->effects, !is_captured_, terms_);
  const std::vector<const Variable*> early = find_early_reads(call, boxes, step);
  mark_reads(call, boxes, step, early, true);
  for (std::size_t k = 0; k < boxes.regions.size(); ++k) {
    const codegen::Region& region = boxes.regions[k];
    Variable& variable = *call.operands[region.buffer];
    if (!region.writes || variable.is_foreign() || variable.is_derivative || is_empty(boxes[k]))
      continue;
    note_write(step, variable, boxes[k], region, has(early, variable.unit()));
  }
  mark_reads(call, boxes, step, early, false);
  copy_foreign(call, boxes, step, early, true);
  save_overwrites(step);

  Step& kept = steps_.emplace_back(std::move(step));
  try {
    kernel->run(call.params, call.arrays, call.results);
  } catch (...) {
    // The program may catch this and go on, but the launch's writes are unknown: refuse to run
    // backwards.
    failure_ = kernel->signature().name;
    throw;
  }
  copy_foreign(call, boxes, kept, early, false);
  if (stride_ != 0 && !kept.is_repeatable) save_outputs(kept);
  end_step();
  note_results(call, varies);
}

// A write before any step has used the element sets an input, and keeps its gradient. A later one
// writes a constant, so the backward pass zeroes the gradient there.
void Tape::write(Variable& variable, const HostWrite& write, const std::function<void()>& perform) {
  const Box box = box_of(write);
  Step step;
  if (variable.varies && variable.used.overlaps(box) && treatment_ != Treatment::kReplaced) {
    step.backward = [this, &variable, box, first = write.first, count = write.entries.size()] {
      if (variable.is_useful) zero_part(*gradient_of(variable), box, first, count);
    };
  }
  note_write(step, variable, box, {.writes = true, .changes_structure = true}, false);
  save_overwrites(step);
  Step& kept = steps_.emplace_back(std::move(step));
  perform();
  if (stride_ != 0) save_outputs(kept);
  end_step();
}

// The user's backward function may read anything that the forward kernels touched, so preserve it
// all.
void Tape::run_as_one(const std::function<void()>& forward, std::function<void()> backward) {
  const bool is_outermost = treatment_ == Treatment::kDifferentiated;
  treat(backward ? Treatment::kReplaced : Treatment::kConstant, forward);
  const std::scoped_lock lock(context_->launch_mutex());
  if (!backward || !is_outermost || !is_recording_) return;
  const Unobserved unobserved;
  for (const auto& [variable, box] : std::exchange(replaced_boxes_, {}))
    variable->read_again.add(box);
  steps_.push_back({.backward = std::move(backward), .is_replaced = true});
  end_step();
}

}  // namespace taichi_like::detail
