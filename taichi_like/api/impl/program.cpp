// Records a kernel, and checks the arrays of its launches.
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "taichi_like/api/impl/observation.h"
#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/api/kernel.h"
#include "taichi_like/core/autodiff/derived_kernels.h"
#include "taichi_like/core/context.h"

namespace taichi_like::detail::api {
namespace {

constexpr std::size_t kUsualArrays = 8;
// Larger than any address space, yet small enough that offsets cannot overflow 64 bits.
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

  detail::Kernel& primal(std::span<const ArrayArgument> arrays, bool is_launched = true) const {
    if (kernel->extremum_targets().empty()) return *kernel;
    const auto has_gradient = [&](std::size_t k) {
      return arrays[k].owner && derivative_of(*arrays[k].owner, Derivative::kGradient);
    };
    return kernel->derived().primal(
        std::ranges::any_of(kernel->extremum_targets().arrays, has_gradient), is_launched);
  }

  void launch_adjoint(std::span<const Word> words, std::span<const ArrayArgument> arrays) const {
    std::vector<ArrayView> views(arrays.size());
    view(arrays, views.data());
    std::vector<bool> has_gradient;
    for (const ArrayArgument& array : arrays) {
      const auto gradient =
          array.owner ? derivative_of(*array.owner, Derivative::kGradient) : nullptr;
      has_gradient.push_back(gradient != nullptr);
      if (gradient) gradient->view(views.emplace_back());
    }
    kernel->derived().adjoint(has_gradient)->launch(words, views, {});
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
    observe(state_->context);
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
  on_host("a launch", where, [&] {
    observe(state_->context);
    state_->launch_adjoint(words, arrays);
  });
}

taichi_like::Inspection Program::inspect(std::span<const ArrayArgument> arrays, Where where) const {
  return at_place(where, [&] {
    std::vector<ArrayView> views(arrays.size());
    state_->view(arrays, views.data());
    const detail::Inspection found = state_->primal(arrays, false).inspect(views);
    taichi_like::Inspection shown{found.ir, found.hash, found.llvm_ir, found.assembly, {}};
    for (const auto& loop : found.loops) {
      shown.loops.push_back({loop.location, loop.lanes, loop.reason});
    }
    return shown;
  });
}

}  // namespace taichi_like::detail::api
