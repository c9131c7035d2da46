#include "runtime/cuda/cuda_stream.h"

#include <fmt/format.h>

#include <utility>

#include "runtime/errors.h"
#include "runtime/fork.h"

namespace taichi_like::runtime {
namespace {

[[noreturn]] void throw_fault(cuda::Result fault, const std::string& kernels) {
  const std::string suspects =
      kernels.empty()
          ? "None of our kernels was in flight, so another library's may be the cause."
          : fmt::format("Kernels in flight: {}. Run with debug=True to find which one.", kernels);
  throw DeviceLostError(fmt::format(
      "the GPU faulted with {}.\n{}\nThe CUDA context is lost, with all data in it. Restart the "
      "process to use the GPU again; the CPU arch still works.",
      cuda::describe(fault), suspects));
}

}  // namespace

void throw_forked_child() {
  throw DeviceLostError(
      "CUDA cannot be used in a process forked after its parent started CUDA. Use the 'spawn' "
      "start method, as in multiprocessing.get_context('spawn'), or the CPU arch.");
}

CudaStream::CudaStream(cuda::Driver driver, int device)
    : driver_(std::move(driver)), device_(device), generation_(fork_generation()) {
  cuda::call(driver_.context_retain, &context_, device_);
  const cuda::Result result = attempt(driver_.stream_create, &stream_, cuda::kBlockingStream);
  if (result == cuda::kSuccess) return;
  driver_.context_release.address(device_);
  cuda::throw_failure(driver_.stream_create.symbol, result);
}

CudaStream::~CudaStream() {
  if (forked()) {
    batch_.abandon();
    return;
  }
  batch_.close();
  others_.close();
  sides_.close();
  attempt(driver_.stream_destroy, stream_);
  driver_.context_release.address(device_);
}

void CudaStream::check(const char* symbol, cuda::Result result) const {
  if (result == cuda::kSuccess) return;
  if (forked()) throw_forked_child();
  if (fault_ != cuda::kSuccess) throw_fault(fault_, history_.in_flight());
  cuda::throw_failure(symbol, result);
}

cuda::Result CudaStream::order(cuda::Handle& event, cuda::Handle first,
                               cuda::Handle second) noexcept {
  cuda::Result result = cuda::kSuccess;
  if (event == nullptr) result = attempt(driver_.event_create, &event, cuda::kUntimedEvent);
  if (result == cuda::kSuccess) result = attempt(driver_.event_record, event, first);
  if (result == cuda::kSuccess) result = attempt(driver_.stream_wait, second, event, 0);
  return result;
}

cuda::Result CudaStream::attempt_launch(const KernelCall& call, cuda::Handle stream) noexcept {
  void* parameter = const_cast<abi::Word*>(call.arguments.data());
  return attempt(driver_.launch, call.function.handle, call.grid, 1, 1, call.block, 1, 1,
                 call.function.shared_bytes, stream, &parameter, nullptr);
}

void CudaStream::launch(const KernelCall& call, const LaunchOptions& options) {
  if (forked()) throw_forked_child();
  check_batch();
  const auto launch_in = [&](cuda::Handle stream) {
    if (const cuda::Result result = attempt_launch(call, stream)) {
      check(fmt::format("{} of '{}' in blocks of {}", driver_.launch.symbol, options.kernel_name,
                        call.block)
                .c_str(),
            result);
    }
  };
  if (options.may_queue && options.side == nullptr && !others_.may_see(call.arguments)) {
    if (!batch_.add(call, options.note)) launch_in(unflushed_handle());
  } else {
    others_.in_order([&] {
      if (options.side == nullptr) return launch_in(handle());
      batch_.flush();
      sides_.fork(stream_, options.side->handle(), [&] { launch_in(options.side->handle()); });
    });
  }
  if (!options.kernel_name.empty()) history_.record(options.kernel_name);
}

void CudaStream::check_batch() {
  check("a batched cuLaunchKernel",
        fault_ != cuda::kSuccess ? fault_.load() : batch_.take_failure());
}

void CudaStream::launch_graph(cuda::Handle graph, std::span<const std::string> kernel_names) {
  queue(driver_.graph_launch, graph, handle());
  for (const std::string& name : kernel_names) history_.record(name);
}

void CudaStream::synchronize() {
  // First, as a parent's thread may have held the history's lock.
  if (forked()) throw_forked_child();
  const std::uint64_t launches = history_.count();
  call(driver_.stream_synchronize, handle());
  history_.mark_finished(launches);
  check_batch();
}

bool CudaStream::forked() const { return generation_ != fork_generation(); }

cuda::Result CudaStream::enter(bool& pushed) noexcept {
  if (forked()) return cuda::kNotInitialized;
  if (const cuda::Result fault = fault_) return fault;
  cuda::Handle current = nullptr;
  if (driver_.context_current.address(&current) == cuda::kSuccess && current == context_) {
    return cuda::kSuccess;
  }
  const cuda::Result result = driver_.context_push.address(context_);
  pushed = result == cuda::kSuccess;
  return result;
}

cuda::Result CudaStream::leave(bool pushed, cuda::Result result) noexcept {
  const auto keep_if_fault = [&](cuda::Result candidate) {
    if (candidate == cuda::kSuccess || !cuda::is_sticky(candidate)) return;
    cuda::Result none = cuda::kSuccess;
    fault_.compare_exchange_strong(none, candidate);
  };
  keep_if_fault(result);
  // A failed pop must not mask a call that worked, or what that call made would leak.
  cuda::Handle popped = nullptr;
  if (pushed) keep_if_fault(driver_.context_pop.address(&popped));
  return result;
}

}  // namespace taichi_like::runtime
