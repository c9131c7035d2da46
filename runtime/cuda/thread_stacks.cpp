#include "runtime/cuda/thread_stacks.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {
namespace {

constexpr std::size_t kDefaultLimit = 1024;

}  // namespace

std::size_t ThreadStacks::need_of(cuda::Handle function) {
  int bytes = 0;
  stream_.call(stream_.driver().function_attribute, &bytes, cuda::FunctionAttribute::kLocalBytes,
               function);
  return bytes;
}

void ThreadStacks::admit(cuda::Handle function) {
  const std::size_t need = need_of(function);
  if (need <= kDefaultLimit) return;
  const std::scoped_lock lock(mutex_);
  if (largest_need_ == 0)
    stream_.call(stream_.driver().limit, &first_limit_, cuda::Limit::kStackBytes);
  largest_need_ = std::max(largest_need_, need);
}

void ThreadStacks::release() noexcept {
  if (stream_.forked()) return;
  const std::scoped_lock lock(mutex_);
  const std::size_t need = std::exchange(largest_need_, 0);
  if (need == 0) return;
  std::size_t limit = 0;
  stream_.attempt(stream_.driver().limit, &limit, cuda::Limit::kStackBytes);
  // A limit beyond our need, rounded up, is another library's, whose recursion may rely on it.
  if (limit > first_limit_ && limit < need + kDefaultLimit)
    stream_.attempt(stream_.driver().set_limit, cuda::Limit::kStackBytes, first_limit_);
}

std::string ThreadStacks::describe(cuda::Handle function) {
  const std::size_t need = need_of(function);
  if (need <= kDefaultLimit) return {};
  std::size_t total = need;
  for (const auto factor :
       {cuda::Attribute::kMultiprocessors, cuda::Attribute::kMaxThreadsPerMultiprocessor}) {
    int value = 0;
    stream_.call(stream_.driver().device_attribute, &value, factor, stream_.device());
    total *= value;
  }
  return fmt::format(
      "\nThe kernel has {} bytes of stack in each thread, for which the driver needs {} MiB. Keep "
      "large local matrices in a field, or lower cuda_stack_limit if the kernel recurses.",
      need, total >> 20);
}

}  // namespace taichi_like::runtime
