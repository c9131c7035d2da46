#include "taichi_like/api/impl/tape.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "taichi_like/api/autodiff.h"
#include "taichi_like/api/errors.h"
#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail::api {
namespace {

thread_local Tape* active = nullptr;

class Activation {
 public:
  explicit Activation(Tape* tape) : outer_(std::exchange(active, tape)) {}
  ~Activation() { active = outer_; }
  Activation(const Activation&) = delete;
  Activation& operator=(const Activation&) = delete;

 private:
  Tape* outer_;
};

// Keeps a tape from clearing the gradients that another thread's is computing.
class OpenTape {
 public:
  OpenTape(const Context& context, bool clears, Where where) : context_(&context), clears_(clears) {
    const std::scoped_lock lock(mutex);
    if (std::ranges::any_of(all, [&](const OpenTape* other) { return conflicts_with(*other); })) {
      throw ArgumentError(fmt::format(
          "{}: another thread's tape is open in this context, and one would clear the other's "
          "gradients: give both {{.clear_gradients = false}}, or each thread a context",
          describe(where)));
    }
    all.push_back(this);
  }
  ~OpenTape() {
    const std::scoped_lock lock(mutex);
    std::erase(all, this);
  }
  OpenTape(const OpenTape&) = delete;
  OpenTape& operator=(const OpenTape&) = delete;

 private:
  bool conflicts_with(const OpenTape& other) const {
    return context_ == other.context_ && thread_ != other.thread_ && (clears_ || other.clears_);
  }

  static inline std::mutex mutex;
  static inline std::vector<const OpenTape*> all;
  const Context* context_;
  bool clears_;
  std::thread::id thread_ = std::this_thread::get_id();
};

void require_alone(Where where) {
  require_host("differentiation", where);
  if (active == nullptr) return;
  throw ArgumentError(fmt::format("{}: tape() and forward_mode() do not nest: end the other first",
                                  describe(where)));
}

void fill_with(Field& field, double value) {
  const abi::Word word = ir::Constant::of_float(field.layout().type, value).bits;
  field.fill(std::vector<abi::Word>(field.element().size(), word));
}

// Zeroes part of a field's dual now, or of its gradient when the backward pass gets here.
void cut_derivative(const Field& field, const std::function<void(Field&)>& zero) {
  const auto derivative = active == nullptr ? nullptr : derivative_of(field, active->kind);
  if (!derivative) return;
  if (active->kind == Derivative::kDual) return zero(*derivative);
  active->add_adjoint([derivative, zero] { zero(*derivative); });
}

}  // namespace

Tape* Tape::current() { return active; }

void Tape::add_adjoint(std::function<void()> adjoint) {
  adjoints.emplace_back([at = where, adjoint = std::move(adjoint)] { at_place(at, adjoint); });
}

std::shared_ptr<Field> derivative_of(const Field& field, Derivative kind) {
  const std::scoped_lock lock(field.context()->launch_mutex());
  return (*field.binding().derivatives)[kind];
}

void validate_overwrite(const std::shared_ptr<Field>& field, Where where) {
  if (active == nullptr || !active->validator) return;
  // The validator sees only kernels, so one writes the same elements first.
  Recorder recorder(field->context(), where);
  KernelBuilder& kernel = recorder.builder();
  const Grid grid = recorder.grid(Storage(field).grid());
  const Loop loop = begin_elements(kernel, grid, {});
  store(kernel, element(kernel, grid, {&loop.index, 1}), kernel.integer(ir::Type::I32, 0));
  end_loop(kernel);
  active->validator->launch(*recorder.finish(), {}, {}, {});
}

void note_overwritten(const Field& field) {
  cut_derivative(field, [](Field& derivative) { fill_with(derivative, 0); });
}

void note_loaded(const Field& field, std::optional<std::vector<std::int64_t>> index) {
  if (active == nullptr || !active->used.contains(field.binding().derivatives)) return;
  if (!index) return note_overwritten(field);
  cut_derivative(field, [at = std::move(*index)](Field& derivative) {
    derivative.write(at, 0, std::vector<abi::Word>(derivative.element().size()));
  });
}

void forbid_differentiated_copy(const Field& target, const Field& source) {
  if (active == nullptr || !derivative_of(target, active->kind)) return;
  if (!derivative_of(source, active->kind)) return note_overwritten(target);
  throw std::invalid_argument("copy_from() is not differentiated: copy with a kernel here");
}

void Storage::add_derivative(bool dual, Where where) const {
  require_host("giving a field a derivative", where);
  const Derivative kind = dual ? Derivative::kDual : Derivative::kGradient;
  if (derivative_of(*field_, kind)) return;
  at_place(where, [&] {
    Recording::forbid("giving a field a derivative", "do that before");
    attach_derivative(*field_, kind,
                      std::make_shared<Field>(field_->context(), field_->layout(),
                                              field_->element(), describe(where)));
  });
}

Storage Storage::derivative(bool dual, Where where) const {
  Storage found = *this;
  found.field_ = derivative_of(*field_, dual ? Derivative::kDual : Derivative::kGradient);
  if (found.field_) return found;
  throw ArgumentError(
      fmt::format("{0}: the field or ndarray made at {1} has no {2}(): call with_{2}() on it first",
                  describe(where), field_->binding().memory->origin(), dual ? "dual" : "grad"));
}

void run_tape(const Storage& loss, Callback body, TapeOptions options, Where where) {
  require_alone(where);
  const Storage gradient = loss.derivative(false, where);
  const auto number = [&](double value) {
    return ir::Constant::of_float(loss.field()->layout().type, value).bits;
  };
  const abi::Word zero = number(0);
  const abi::Word one = number(1);
  Context& context = *loss.field()->context();
  const OpenTape open(context, options.clear_gradients, where);
  loss.fill(&zero, where);
  if (options.clear_gradients) clear_derivatives(context, Derivative::kGradient);
  Tape tape{.where = where};
  if (options.validation) tape.validator.emplace();
  {
    const Activation activation(&tape);
    body();
  }
  gradient.fill(&one, where);
  for (auto adjoint = tape.adjoints.rbegin(); adjoint != tape.adjoints.rend(); ++adjoint) {
    (*adjoint)();
  }
}

void run_forward_mode(Callback body, Where where) {
  require_alone(where);
  Tape tape{Derivative::kDual};
  const Activation activation(&tape);
  body();
}

void run_replaced(Callback forward, std::function<void()> backward) {
  const bool is_recorded = active != nullptr && backward != nullptr;
  if (is_recorded && active->kind == Derivative::kDual) return forward();
  {
    const Activation suspension(nullptr);
    forward();
  }
  if (is_recorded) active->adjoints.push_back(std::move(backward));
}

void stop_gradient(Node grid) {
  record([&](Recorder& r, KernelBuilder& kernel) { kernel.stop_gradient(r.grid(grid).buffer); });
}

}  // namespace taichi_like::detail::api
