// Records a kernel, and checks the arrays of its launches.
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/api/impl/tape.h"
#include "taichi_like/api/kernel.h"
#include "taichi_like/core/context.h"

namespace taichi_like::detail::api {
namespace {

constexpr std::size_t kUsualArrays = 8;
// More than any address space, and far from overflowing 64 bits.
constexpr double kMostScalars = 0x1p52;

[[noreturn]] void refuse(const ir::Buffer& parameter, std::string_view reason) {
  throw std::invalid_argument(fmt::format("{} {}", parameter.name, reason));
}

void view_foreign(const ir::Buffer& parameter, const ArrayArgument& array, ArrayView& view) {
  bool is_empty = false;
  double reach = 0;
  for (std::uint32_t axis = 0; axis < parameter.rank; ++axis) {
    const std::int64_t extent = array.shape[axis];
    if (extent < 0 || !std::in_range<int>(extent)) {
      refuse(parameter,
             fmt::format("has an axis of length {}, but an axis takes from 0 to 2^31 - 1 "
                         "elements",
                         extent));
    }
    is_empty |= extent == 0;
    reach += std::abs(static_cast<double>(array.strides[axis])) * static_cast<double>(extent);
    if (reach * parameter.components > kMostScalars) {
      refuse(parameter, "spans more than any memory: check its shape and its strides");
    }
    view.shape[axis] = extent;
    view.strides[axis] = extent == 0 ? 0 : array.strides[axis] * parameter.components;
  }
  if (!array.data && !is_empty) refuse(parameter, "is a null pointer");
  if (runtime::address_of(array.data) % ir::byte_size(parameter.type) != 0) {
    refuse(parameter, "is not aligned to the size of its numbers");
  }
  view.data = const_cast<void*>(array.data);
  view.on_host = array.on_host;
  view.padded = false;
  view.row_stride = parameter.columns;
  view.column_stride = 1;
}

}  // namespace

struct Program::State {
  std::shared_ptr<detail::Context> context;
  std::shared_ptr<detail::Kernel> kernel;
  DerivedKernels derived;

  // Array parameters are declared before any field is used, so they are the first buffers.
  void view(std::span<const ArrayArgument> arrays, ArrayView* views) const {
    for (std::size_t k = 0; k < arrays.size(); ++k) {
      const ir::Buffer& parameter = kernel->signature().buffers[k];
      const ArrayArgument& array = arrays[k];
      if (array.owner && array.owner->context() != context) {
        refuse(parameter, "belongs to another context than this kernel: use copy_from()");
      }
      if (!array.on_host && !context->cuda()) {
        refuse(parameter, "is in device memory, but this kernel runs on the CPU: use View::host");
      }
      array.owner ? array.owner->view(views[k]) : view_foreign(parameter, array, views[k]);
    }
  }

  detail::Kernel& primal(std::span<const ArrayArgument> arrays) {
    const auto has_gradient = [&](std::size_t k) {
      return arrays[k].owner && derivative_of(*arrays[k].owner, Derivative::kGradient);
    };
    return derived.primal(*kernel,
                          std::ranges::any_of(kernel->extremum_targets().arrays, has_gradient));
  }

  // The adjoint's launch. It keeps its ndarrays alive, since a tape may outlast their handles.
  std::function<void()> adjoint(std::span<const Word> words,
                                std::span<const ArrayArgument> arrays) {
    std::vector<ArrayView> views(arrays.size());
    view(arrays, views.data());
    std::vector<bool> has_gradient;
    std::vector<std::shared_ptr<Field>> kept;
    for (std::size_t k = 0; k < arrays.size(); ++k) {
      const Field* owner = arrays[k].owner;
      const auto gradient = owner ? derivative_of(*owner, Derivative::kGradient) : nullptr;
      has_gradient.push_back(gradient != nullptr);
      if (gradient) gradient->view(views.emplace_back());
      if (!owner) continue;
      kept.push_back(
          std::make_shared<Field>(context, owner->layout(), owner->element(), owner->binding()));
      views[k].owner = kept.back().get();
    }
    return [reverse = derived.get(*kernel, Derivative::kGradient, has_gradient),
            params = std::vector(words.begin(), words.end()), views = std::move(views),
            kept = std::move(kept)] { reverse->launch(params, views, {}); };
  }

  void launch_in(Tape& tape, std::span<const Word> words, std::span<const ArrayArgument> arrays,
                 std::span<Word> results) {
    std::vector<ArrayView> views(arrays.size());
    view(arrays, views.data());
    for (const FieldBinding& field : kernel->fields()) tape.used.insert(field.derivatives);
    for (const ArrayArgument& array : arrays) {
      if (array.owner) tape.used.insert(array.owner->binding().derivatives);
    }
    if (tape.kind == Derivative::kDual) {
      return derived.get(*kernel, Derivative::kDual, {})->launch(words, views, results);
    }
    detail::Kernel& forward = primal(arrays);  // first, or the adjoint would warn of older launches
    std::function<void()> backward = adjoint(words, arrays);
    tape.validator ? tape.validator->launch(forward, words, views, results)
                   : forward.launch(words, views, results);
    tape.add_adjoint(std::move(backward));
  }
};

Program::Program(const taichi_like::Context& context, Callback record, Where where) {
  Recorder recorder(context.state_, where);
  recorder.run_region(record, where);
  state_ = std::make_shared<State>(State{context.state_, recorder.finish()});
}

void Program::launch(std::span<const Word> words, std::span<const ArrayArgument> arrays,
                     std::span<Word> results, Where where) const {
  on_host("a launch", where, [&] {
    if (Tape* tape = Tape::current()) return state_->launch_in(*tape, words, arrays, results);
    if (arrays.empty()) return state_->primal(arrays).launch(words, {}, results);
    std::array<ArrayView, kUsualArrays> usual;
    std::vector<ArrayView> many(arrays.size() > kUsualArrays ? arrays.size() : 0);
    ArrayView* views = many.empty() ? usual.data() : many.data();
    state_->view(arrays, views);
    state_->primal(arrays).launch(words, {views, arrays.size()}, results);
  });
}

void Program::launch_adjoint(std::span<const Word> words, std::span<const ArrayArgument> arrays,
                             Where where) const {
  on_host("a launch", where, [&] { state_->adjoint(words, arrays)(); });
}

taichi_like::Inspection Program::inspect(std::span<const ArrayArgument> arrays, Where where) const {
  return at_place(where, [&] {
    std::vector<ArrayView> views(arrays.size());
    state_->view(arrays, views.data());
    const detail::Inspection found = state_->primal(arrays).inspect(views);
    taichi_like::Inspection shown{found.ir, found.hash, found.llvm_ir, found.assembly, {}};
    for (const auto& loop : found.loops) {
      shown.loops.push_back({loop.location, loop.lanes, loop.reason});
    }
    return shown;
  });
}

}  // namespace taichi_like::detail::api
