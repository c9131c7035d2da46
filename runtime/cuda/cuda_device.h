// The Device for an NVIDIA GPU, which uses the driver API.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "runtime/cuda/kernel_call.h"
#include "runtime/device.h"

namespace taichi_like::runtime {

class CudaStream;
class SideStream;
class SmallTransfers;
struct LaunchOptions;

// How the driver compiles a module. Compiling it whole takes superlinear time, but makes calls
// between its functions cheaper. kConcurrent is like kWhole, but lets other threads compile too.
enum class Assembly : std::uint8_t { kWhole, kConcurrent, kFunctionsApart };

// Loaded GPU code. It may outlive its device, and may be destroyed on any thread.
class CudaModule {
 public:
  // Has the driver compile `ptx`. Throws DeviceError with the compiler's log.
  CudaModule(std::shared_ptr<CudaStream> stream, const std::string& ptx, Assembly assembly);
  ~CudaModule();
  CudaModule(const CudaModule&) = delete;
  CudaModule& operator=(const CudaModule&) = delete;

  // Finds an entry point. Throws DeviceError if there is none of that name.
  CudaFunction function(const std::string& name, std::uint32_t shared_bytes = 0) const;
  // The most shared memory that one block can be given.
  int max_shared_bytes() const;
  // How many blocks of `block` threads fit on one multiprocessor; 0 if the block is too large.
  int max_active_blocks(CudaFunction function, int block) const;

 private:
  void load_as_library(const std::string& ptx);

  std::shared_ptr<CudaStream> stream_;
  void* handle_ = nullptr;
  void* library_ = nullptr;  // owns handle_, if it is set
};

// Works in the primary context, on a stream of its own that orders with the legacy default stream.
class CudaDevice final : public Device {
 public:
  // Probes the GPU and chooses its pool. Throws ArchUnavailableError with a one-line reason.
  explicit CudaDevice(const DeviceOptions& options = {});
  ~CudaDevice() override;

  // Holding this keeps the GPU's primary context alive.
  const std::shared_ptr<CudaStream>& stream() const { return stream_; }

  // Compiles and loads PTX of at most info().ptx_version.
  std::unique_ptr<CudaModule> load_module(const std::string& ptx,
                                          Assembly assembly = Assembly::kWhole);

  // Queues a call. An empty grid does nothing.
  void launch(const KernelCall& call, const LaunchOptions& options);

  // Whether each launch is waited for.
  void set_synchronous_launches(bool waits) { synchronous_launches_ = waits; }

  void copy_to_host(void* target, Address source, std::size_t bytes) override;
  void copy_from_host(Address target, const void* source, std::size_t bytes) override;
  void copy(Address target, Address source, std::size_t bytes) override;
  void fill_zero(Address target, std::size_t bytes) override;
  void flush() override;
  void synchronize() override;
  void close() noexcept override;

 private:
  std::shared_ptr<CudaStream> stream_;
  std::unique_ptr<SmallTransfers> small_;
  bool synchronous_launches_;
};

}  // namespace taichi_like::runtime
