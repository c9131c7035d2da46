#include "runtime/cuda/cuda_device.h"

#include <array>
#include <utility>

#include "runtime/cpu/host_resources.h"
#include "runtime/cuda/cuda_stream.h"
#include "runtime/cuda/gpu_memory.h"
#include "runtime/cuda/linker.h"
#include "runtime/cuda/probe.h"
#include "runtime/cuda/small_transfers.h"
#include "runtime/memory/pool_choice.h"

namespace taichi_like::runtime {

CudaModule::CudaModule(std::shared_ptr<CudaStream> stream, const std::string& ptx,
                       Assembly assembly)
    : stream_(std::move(stream)),
      handle_(assembly == Assembly::kFunctionsApart ? link_module(*stream_, ptx) : nullptr) {
  if (assembly == Assembly::kConcurrent) load_as_library(ptx);
  if (handle_ != nullptr) return;
  std::array<char, 4096> log{};
  std::array options{cuda::JitOption::kErrorLog, cuda::JitOption::kErrorLogBytes};
  std::array<void*, 2> values{log.data(), host_pointer(log.size() - 1)};  // a number, as a pointer
  try {
    stream_->call(stream_->driver().module_load, &handle_, ptx.c_str(), options.size(),
                  options.data(), values.data());
  } catch (const DeviceError& error) {
    if (log[0] == '\0') throw;
    throw DeviceError(std::string(error.what()) + "\n" + log.data());
  }
}

// The driver compiles one module at a time, but any number of libraries. On a failure the caller
// loads a module, and so gets the compiler's log.
void CudaModule::load_as_library(const std::string& ptx) {
  const cuda::Driver& driver = stream_->driver();
  void* library = nullptr;
  if (!driver.has_libraries ||
      stream_->attempt(driver.library_load, &library, ptx.c_str(), nullptr, nullptr, 0, nullptr,
                       nullptr, 0) != cuda::kSuccess) {
    return;
  }
  if (stream_->attempt(driver.library_module, &handle_, library) == cuda::kSuccess) {
    library_ = library;
  } else {
    handle_ = nullptr;
    stream_->attempt(driver.library_unload, library);
  }
}

CudaModule::~CudaModule() {
  // Queued launches may still need the code.
  stream_->batch().forget_graphs();
  stream_->attempt(stream_->driver().stream_synchronize, stream_->handle());
  if (library_ != nullptr) {
    stream_->attempt(stream_->driver().library_unload, library_);
  } else {
    stream_->attempt(stream_->driver().module_unload, handle_);
  }
}

CudaFunction CudaModule::function(const std::string& name, std::uint32_t shared_bytes) const {
  const auto& lookup = stream_->driver().module_function;
  CudaFunction function{.shared_bytes = shared_bytes};
  const cuda::Result result = stream_->attempt(lookup, &function.handle, handle_, name.c_str());
  stream_->check((lookup.symbol + (" of '" + name + "'")).c_str(), result);
  stream_->stacks().admit(function.handle);
  if (shared_bytes > 0) {
    stream_->call(stream_->driver().function_set_attribute, function.handle,
                  cuda::FunctionAttribute::kMaxDynamicSharedBytes, static_cast<int>(shared_bytes));
  }
  return function;
}

int CudaModule::max_shared_bytes() const {
  int bytes = 0;
  stream_->call(stream_->driver().device_attribute, &bytes,
                cuda::Attribute::kMaxSharedBytesOnRequest, stream_->device());
  return bytes;
}

int CudaModule::max_active_blocks(CudaFunction function, int block) const {
  int blocks = 0;
  stream_->call(stream_->driver().max_active_blocks, &blocks, function.handle, block,
                function.shared_bytes);
  return blocks;
}

CudaDevice::CudaDevice(const DeviceOptions& options)
    : synchronous_launches_(options.synchronous_launches) {
  const ProbedGpu gpu = probe_gpu(options.device_id);
  stream_ = gpu.stream;
  const PoolChoice choice = choose_pool(gpu.info, options.memory);
  open(gpu.info, choice, make_gpu_memory(stream_, gpu.info, choice), options);
  small_ = std::make_unique<SmallTransfers>(stream_);
  // The batching thread spins, so it needs a core of its own.
  if (options.batch_launches && usable_cpus() > 1) stream_->batch().open();
}

CudaDevice::~CudaDevice() = default;

std::unique_ptr<CudaModule> CudaDevice::load_module(const std::string& ptx, Assembly assembly) {
  try {
    return std::make_unique<CudaModule>(stream_, ptx, assembly);
  } catch (const OutOfMemoryError&) {
    empty_cache();
    return std::make_unique<CudaModule>(stream_, ptx, assembly);
  }
}

void CudaDevice::launch(const KernelCall& call, const LaunchOptions& options) {
  if (call.grid == 0) return;
  try {
    stream_->launch(call, options);
  } catch (const OutOfMemoryError&) {  // the driver needs room for the threads' local memory
    empty_cache();
    try {
      stream_->launch(call, options);
    } catch (const OutOfMemoryError& error) {
      throw OutOfMemoryError(error.what() + stream_->stacks().describe(call.function.handle));
    }
  }
  if (synchronous_launches_) synchronize();
}

void CudaDevice::copy_to_host(void* target, Address source, std::size_t bytes) {
  if (bytes == 0 || small_->copy_to_host(target, source, bytes)) return;
  stream_->queue(stream_->driver().copy_to_host, target, source, bytes, stream_->handle());
  synchronize();
}

void CudaDevice::copy_from_host(Address target, const void* source, std::size_t bytes) {
  if (bytes == 0 || small_->copy_from_host(target, source, bytes)) return;
  stream_->queue(stream_->driver().copy_from_host, target, source, bytes, stream_->handle());
  synchronize();  // the copy is asynchronous if `source` is pinned memory
}

void CudaDevice::copy(Address target, Address source, std::size_t bytes) {
  if (bytes == 0 || small_->copy(target, source, bytes)) return;
  stream_->queue(stream_->driver().copy, target, source, bytes, stream_->handle());
}

void CudaDevice::fill_zero(Address target, std::size_t bytes) {
  if (bytes == 0 || small_->fill_zero(target, bytes)) return;
  stream_->queue(stream_->driver().fill, target, 0, bytes, stream_->handle());
}

void CudaDevice::flush() { stream_->batch().flush(); }

void CudaDevice::synchronize() { stream_->synchronize(); }

void CudaDevice::close() noexcept {
  if (!stream_->forked()) stream_->batch().close();
  Device::close();
  // The driver returns freed memory to the system only once it sees the stream idle.
  stream_->attempt(stream_->driver().stream_synchronize, stream_->handle());
  stream_->stacks().release();
}

}  // namespace taichi_like::runtime
