// Implements tape(), forward_mode() and the derivatives of storage for the C++ front end.
#include "taichi_like/core/autodiff/tape.h"

#include <fmt/format.h>

#include <exception>
#include <utility>

#include "taichi_like/api/autodiff.h"
#include "taichi_like/api/errors.h"
#include "taichi_like/api/impl/observation.h"
#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/core/autodiff/forward_mode.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail::api {
namespace {

// The state of this thread's tape() or forward_mode(). forward_mode() is given no context, so it
// opens a ForwardMode in each context that its body uses.
class Differentiation {
 public:
  explicit Differentiation(Where where) : where_(where) {
    require_host("differentiation", where);
    if (current != nullptr) {
      throw ArgumentError(fmt::format(
          "{}: tape() and forward_mode() do not nest: end the other first", describe(where)));
    }
    current = this;
  }
  ~Differentiation() {
    stop();
    for (const auto& mode : modes_) mode->close();
    if (tape) tape->close();
  }
  Differentiation(const Differentiation&) = delete;
  Differentiation& operator=(const Differentiation&) = delete;

  void stop() {
    if (current == this) current = nullptr;
  }

  void enter(const std::shared_ptr<detail::Context>& context) {
    if (Differentiator::of_this_thread(*context)) return;
    if (tape) {
      if (is_constant) return;
      throw std::invalid_argument(fmt::format(
          "this belongs to another context than the loss of the tape of {}, so it has no "
          "gradient: do it outside the tape, or in no_grad",
          describe(where_)));
    }
    modes_.push_back(ForwardMode::begin(context, describe(where_)));
    if (is_constant) modes_.back()->set_treatment(Treatment::kConstant);
  }

  void run_as_one(const std::function<void()>& forward, std::function<void()> backward) {
    if (tape == nullptr && backward != nullptr) return forward();
    if (backward != nullptr) backward = noting_failure(std::move(backward));
    const bool was_constant = std::exchange(is_constant, true);
    const auto treat_all = [&](bool constant) {
      is_constant = constant;
      for (const auto& mode : modes_)
        mode->set_treatment(constant ? Treatment::kConstant : Treatment::kDifferentiated);
    };
    treat_all(true);
    try {
      tape ? tape->run_as_one(forward, std::move(backward)) : forward();
    } catch (...) {
      treat_all(was_constant);
      throw;
    }
    treat_all(was_constant);
  }

  static inline thread_local Differentiation* current = nullptr;
  std::shared_ptr<Tape> tape;
  bool is_constant = false;
  std::exception_ptr failure;  // thrown by the user's own backward function

 private:
  std::function<void()> noting_failure(std::function<void()> backward) {
    return [this, backward = std::move(backward)] {
      try {
        backward();
      } catch (...) {
        failure = std::current_exception();
        throw;
      }
    };
  }

  Where where_;
  std::vector<std::shared_ptr<ForwardMode>> modes_;
};

}  // namespace

bool is_differentiated() {
  return Differentiation::current != nullptr && !Differentiation::current->is_constant;
}

void observe(const std::shared_ptr<detail::Context>& context) {
  if (Differentiation::current != nullptr) Differentiation::current->enter(context);
}

void forbid_differentiated_copy(const Field& source) {
  if (!is_differentiated()) return;
  if (derivative_of(source,
                    Differentiation::current->tape ? Derivative::kGradient : Derivative::kDual))
    throw std::invalid_argument(
        "no derivative passes between two contexts: copy in no_grad, or outside");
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
  const Storage gradient = loss.derivative(false, where);
  const auto set = [&](const Storage& storage, double value) {
    const Unobserved unobserved;
    storage.field()->fill(
        std::array{ir::Constant::of_float(loss.field()->layout().type, value).bits});
  };
  Differentiation open(where);
  at_place(where, [&] {
    open.tape = Tape::begin(loss.field()->context(), describe(where),
                            {options.clear_gradients, options.memory_bytes});
    set(loss, 0);
    open.tape->include(*loss.field());
  });
  body();
  open.stop();
  try {
    at_place(where, [&] {
      open.tape->stop();
      set(gradient, 1);
      open.tape->run_backwards();
    });
  } catch (...) {
    std::rethrow_exception(open.failure ? open.failure : std::current_exception());
  }
}

void run_forward_mode(Callback body, Where where) {
  const Differentiation open(where);
  body();
}

void run_replaced(Callback forward, std::function<void()> backward) {
  if (Differentiation::current == nullptr) return forward();
  Differentiation::current->run_as_one([&] { forward(); }, std::move(backward));
}

void stop_gradient(Node grid) {
  record([&](Recorder& r, KernelBuilder& kernel) { kernel.stop_gradient(r.grid(grid).buffer); });
}

}  // namespace taichi_like::detail::api
